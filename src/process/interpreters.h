/* The executables that run a program which they are given. */
#pragma once

#include "base/base.h"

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
