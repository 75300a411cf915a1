/*
 * The table of functions, lines and frame sizes that every Go program has, even when it is stripped. Go 1.18 and
 * later.
 */
#pragma once

#include "base/stream.h"
#include "explain/findings.h"

/* The addresses are those that the program was linked for. */
struct go_table {
	struct source file; /* by address, with its pointers filled in */
	bool is_old;        /* of Go 1.18 or 1.19 */
	unsigned instruction_bytes;
	uint64_t text, function_data, function_count;
	uint64_t names, units, files, values, functions; /* the table's parts */
};

struct go_function {
	uint64_t entry, description; /* description is 0 for none */
};

/* Takes the address of the program's "moduledata", and says whether that lies there in a layout that is known. */
bool go_table_open(struct go_table *ret, struct source file, uint64_t module);
struct go_function go_table_find(const struct go_table *table, uint64_t address);
/* NULL if it cannot be read. */
char *go_function_name(const struct go_table *table, struct go_function function);
/* How far the return address lies above the stack pointer. UNKNOWN in a function that changes to another stack. */
uint64_t go_frame_bytes(const struct go_table *table, struct go_function function, uint64_t address);
/* Adds the function, the file and the line of each call that is inlined at the address, and then of the function. */
void go_add_frames(const struct go_table *table, struct go_function function, uint64_t address, struct frames *frames);

/* Takes the text of the build information, and gives the main module's path and version, or leaves them NULL. */
void go_parse_build_info(const char *text, char **ret_package, char **ret_version);
