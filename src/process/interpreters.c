/* The executables that run a program which they are given. */
#include "process/interpreters.h"

#include "base/io.h"
#include "base/text.h"

enum interpreter interpreter_of(const char *path)
{
	static const char *const names[INTERPRETER_COUNT] = {
		[INTERPRETER_PYTHON] = "python pypy",
		[INTERPRETER_NODE] = "node nodejs",
		[INTERPRETER_JAVA] = "java",
		[INTERPRETER_RUBY] = "ruby",
		[INTERPRETER_DOTNET] = "dotnet",
		[INTERPRETER_PERL] = "perl",
		[INTERPRETER_PHP] = "php",
		[INTERPRETER_SHELL] = "sh bash dash ash ksh mksh zsh",
	};

	const char *name = path_basename(path ?: "");
	if (streq(name, "ld.so") || (text_after(name, "ld-") && strstr(name, ".so")))
		return INTERPRETER_LOADER;

	/* A version may follow the name, as in python3.11. */
	for (enum interpreter interpreter = 0; interpreter < INTERPRETER_COUNT; interpreter++)
		if (words_have(names[interpreter], name, strcspn(name, "0123456789")))
			return interpreter;
	return INTERPRETER_NONE;
}

bool program_is_script(const char *program, const char *exe)
{
	return program && interpreter_of(exe) > INTERPRETER_LOADER && interpreter_of(program) == INTERPRETER_NONE;
}

const char *program_name(const char *program)
{
	const char *name = path_basename(program);
	if (!*name)
		return program;
	return name;
}
