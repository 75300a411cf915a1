/* Where dump and export write. A file appears under its name only when it is whole. */
#pragma once

#include "cli/command.h"

struct output {
	const char *path; /* NULL for stdout */
	char *temporary;
	int fd;
};

#define OUTPUT_NONE ((struct output){ .fd = -1 })

/* path is NULL or "-" for stdout. Gives 0, or an exit status after a message. */
int output_open(struct output *output, const char *path);
/* result is that of writing the store's file of this name. Gives the exit status. */
int output_finish(struct output *output, int result, const struct command *command, const char *name);
void output_close(struct output *output);

/* export.c: writes a crash's bundle to such a path, and frees the record, which may be NULL. Gives the exit status. */
int export_crash(struct command *command, struct record *record, const char *path);
