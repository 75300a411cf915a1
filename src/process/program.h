/* The program of a process: what a person would say crashed. */
#pragma once

#include "base/text.h"

/* How a process was started. Any of it may be missing. */
struct launch {
	const char *executed; /* the path that was given to execve() */
	const char *exe;      /* the file behind it, which for a script is the interpreter */
	const char *cwd;
	struct text_list arguments;
};

/* The path that was executed, or the script, module, main class or jar that it was given. NULL if none is known. */
char *program_find(const struct launch *launch);
/* Whether such a program is run by the executable, and is not that itself. Either may be NULL. */
bool program_is_script(const char *program, const char *exe);
/* Python's multiprocessing starts its workers without their script. Their program is that of their parent. */
bool launch_is_python_worker(const struct launch *launch);
