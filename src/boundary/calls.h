/* What a confined program may ask of the kernel. Both limits hold for good, and need no_new_privs. */
#pragma once

#include "base/base.h"

/* The lists of system calls. A program may combine them. */
enum {
	CALLS_OF_STORER = 1,  /* files below the descriptors that it has */
	CALLS_OF_READER = 2,  /* only the descriptors that it is handed */
	CALLS_OF_TRACER = 4,  /* files in memory */
	CALLS_OF_COURIER = 8, /* opening files to read, and the network */
};

int calls_limit(unsigned calls);

/* On a kernel without Landlock the first gives -1, and the others then do nothing. */
int landlock_start(void);
void landlock_allow(int rules_fd, int fd, uint64_t access);
int landlock_enforce(int rules_fd);
