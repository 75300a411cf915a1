/* Finds the crashes that a command line means. No verb holds all the records at once. */
#pragma once

#include "answer/bug_book.h"
#include "cli/command.h"
#include "store/catalog.h"
#include "store/corefile/corefile.h"

/* A longer number is no PID, but may be a signature. */
#define MAX_PID_DIGITS 7

/* What orders the crashes. */
struct arrival {
	uint64_t usec;
	uint64_t time_usec; /* decides between those of one arrival */
};

struct found_crash {
	char *id;
	struct arrival arrival;
	bool is_capturing;
	bool is_preferred; /* to any newer one that is not */
	char *note;        /* what the search's function made of its record */
};

struct crashes {
	struct found_crash *items; /* oldest first */
	size_t count;
	struct catalog_misses misses;
};

struct arrival crash_arrival(const struct record *record);
int arrival_compare(struct arrival a, struct arrival b);

/* Turns the operands into filters: short numbers are PIDs, and the rest names. */
void filters_add_operands(struct command *command);
bool filters_hold(const struct command *command, const struct record *record);
bool filters_are_given(const struct command *command);

/* Calls the function for each brief record that the filters let through, in no order. Gives an exit status. */
int crashes_visit(const struct command *command, void (*visit)(struct record *record, void *context), void *context,
                  struct catalog_misses *ret_misses);
/* Lists them. make_note may be NULL. Gives an exit status. */
int crashes_find(struct crashes *crashes, const struct command *command,
                 char *(*make_note)(struct record *record, void *context), void *context);
/* As it is now. NULL if it has gone, or cannot be read, which is then said. */
struct record *crash_load(const struct command *command, const char *id, enum record_part part);
void mention_hidden(struct catalog_misses misses);
void crashes_free(struct crashes *crashes);

/* selector is NULL for the newest. Gives NULL after a message. */
struct record *crash_select(const struct command *command, const char *selector);
/* The ID of a crash of the same bug that has a whole core, if this one has none; or NULL. */
char *crash_find_core_of_bug(const struct command *command, const struct record *record);
/* For a verb that wants the core. A name then stands for that other crash. */
struct record *crash_select_for_core(const struct command *command);
/* The first operand, or NULL. */
const char *crash_selector(const struct command *command);
/* Opens its core, or its stacks under --stacks or, if they will do, when that is all. Gives an exit status. */
int crash_open(const struct command *command, const struct record *record, bool stacks_will_do, struct corefile *ret,
               const char **ret_name);
/* Reports an error in reading one of its files. */
int crash_fail(const struct command *command, const char *name, int error);
