/* The program of a process: what a person would say crashed. */
#pragma once

#include "base/base.h"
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

/* The executables that run a program which they are given. */
enum interpreter {
	INTERPRETER_NONE,
	INTERPRETER_LOADER, /* ld.so */
	INTERPRETER_PYTHON,
	INTERPRETER_NODE,
	INTERPRETER_JAVA,
	INTERPRETER_RUBY,
	INTERPRETER_DOTNET,
	INTERPRETER_PERL,
	INTERPRETER_PHP,
	INTERPRETER_SHELL,
	INTERPRETER_COUNT
};

/* By the file's name. path may be NULL. */
enum interpreter interpreter_of(const char *path);
/* Whether the program is run by the executable, and is not that itself. Either may be NULL. */
bool program_is_script(const char *program, const char *exe);
/* How a program is shown: a path by its last part. */
const char *program_name(const char *program);
