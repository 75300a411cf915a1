/* The modules of a process: its executable and its libraries, each with the proof that its file is the one that ran. */
#pragma once

#include "base/io.h"
#include "process/process.h"

#define MODULES_MAX 16384

struct module {
	struct range memory;
	char *path;
	const struct mapping *code;
	int fd; /* with O_PATH, which waits on no filesystem; or -errno */
};

struct modules {
	struct module *items; /* by address */
	size_t count;
};

struct module_proof {
	bool is_copy;   /* in memory, whose stamp says nothing of the next crash's file */
	bool is_proved; /* the file was the one that ran when the stamp was taken */
	int error;      /* why there is no stamp */
	struct file_stamp stamp;
};

void modules_open(struct modules *ret, const struct process *process);
void modules_close(struct modules *modules);
/* Gives a proof for each, and needs the process to be held. entry is the address of the program's first instruction. */
struct module_proof *modules_prove(const struct modules *modules, const struct process *process, uint64_t entry);
