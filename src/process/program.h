/* The program of a process: what a person would say crashed. */
#pragma once

#include "boundary/reader.h"
#include "process/process.h"

/* How a process was started. Any of it may be missing. */
struct launch {
	const char *executed; /* the path that was given to execve() */
	const char *exe;      /* the file behind it, which for a script is the interpreter */
	const struct process *process;
	struct text_list arguments;
};

/*
 * The path that was executed, or the script, module, main class or jar that it was given. NULL if none is known. The
 * reader is asked only about an interpreter. Python's multiprocessing starts its workers without their script, and
 * *ret_is_worker says that this is one.
 */
char *program_find(const struct launch *launch, struct reader *reader, bool *ret_is_worker);
