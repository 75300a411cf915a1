/*
 * Every program in src/confined starts by giving up all that it could do harm with, before it reads any input:
 *
 * - It becomes the user "corecatch", which owns no file, and has no capability.
 * - No other process may attach to it or open its /proc files, so one crash's reader cannot reach another's.
 * - A seccomp filter lists the system calls that it may make. A reader can open nothing at all, and works on the
 *   descriptors that it is handed.
 * - The tracer has to find debug information, so it may open files. Landlock limits it to the folders that have such.
 */
#pragma once

#include "base/text.h"

enum sandbox_calls {
	CALLS_OF_READER,
	CALLS_OF_TRACER,     /* and opening files to read */
	CALLS_OF_DOWNLOADER, /* and writing them, and the network, for debuginfod */
};

/* Lowers a resource limit for good. */
int sandbox_limit(int resource, uint64_t value);
/* A caller who is not root keeps their own user. Even if that cannot be changed, the capabilities are gone. */
int sandbox_leave_root(void);
/* Only files in these folders can be read from now on, and only those in the last, if it is not NULL, be written. */
int sandbox_limit_files(const struct text_list *readable, const char *writable);
int sandbox_limit_calls(enum sandbox_calls calls);
