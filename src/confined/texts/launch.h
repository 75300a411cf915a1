/* Reads the command lines of interpreters. */
#pragma once

#include "base/text.h"
#include "process/interpreters.h"

/* What an interpreter was given to run. */
struct operand {
	const char *text; /* NULL for nothing */
	bool is_path;
	size_t index; /* of its argument */
};

struct operand launch_find_operand(enum interpreter interpreter, const struct text_list *arguments);
bool launch_is_python_worker(const struct text_list *arguments);
/* What follows a shell's -c, or NULL. */
const char *launch_find_shell_code(const struct text_list *arguments);
/* Where a JVM's options say that its report goes, or NULL. The value ends at a NUL or at one of the ends. */
char *launch_find_error_file(const char *bytes, size_t length, const char *ends, uint64_t pid);
