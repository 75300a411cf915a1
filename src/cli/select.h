/* Finds the crashes that a command line means. */
#pragma once

#include "archive/corefile.h"
#include "cli/command.h"
#include "store/catalog.h"

struct crashes {
	struct record **items; /* oldest first */
	size_t count;
	struct catalog_misses misses;
};

/* Turns the operands into filters: numbers are PIDs, and the rest programs. */
void filters_add_operands(struct command *command);
bool filters_hold(const struct command *command, const struct record *record);
/* Those that the filters let through. Gives an exit status. */
int crashes_load(struct crashes *crashes, const struct command *command, enum record_part part);
void crashes_mention_hidden(const struct crashes *crashes);
void crashes_free(struct crashes *crashes);

/* selector is NULL for the newest. Gives NULL after a message. */
struct record *crash_select(const struct command *command, const char *selector);
/* The first operand, or NULL. */
const char *crash_selector(const struct command *command);
/* Opens its core, or its stacks under --stacks or, if they will do, when that is all. Gives an exit status. */
int crash_open(const struct command *command, const struct record *record, bool stacks_will_do, struct corefile *ret,
               const char **ret_name);
/* Reports an error in reading one of its files. */
int crash_fail(const struct command *command, const char *name, int error);
