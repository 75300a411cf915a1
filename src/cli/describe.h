/* The facts of a crash in words, as "info" and "report" both show them. Each gives NULL if it is not known. */
#pragma once

#include "answer/bug_book.h"
#include "cli/command.h"

/* The crash that the operand means, with its answer, or NULL after a message. ret may be NULL; a bundle has none. */
struct record *describe_select(const struct command *command, struct history *ret);

/* "orders.py of shop" */
char *describe_crashed(const struct record *record);
/* The crash's novelty, and how its bug is marked. */
char *describe_bug(const struct record *record, const struct history *history);
/* Whether the daemon has yet to come to it. */
bool awaits_trace(const struct record *record);
/* The location, cut for a table. It is never NULL. */
char *describe_place(const struct record *record);
/* For a table: the signal, or else the kind. */
struct label describe_end(const struct record *record);
char *describe_signal(const struct record *record);
/* The package and its version. */
char *describe_package(const struct record *record);
char *describe_build_id(const struct record *record);
/* Calls the function for each fact of the state at death that is known. */
void describe_state(const struct record *record, void (*show)(const char *label, const char *text));
/* info.c: what "snapshot" and "run" print. It may go into a public log, so it has no values and no last output. */
void info_print_answer(const struct command *command, const struct record *record, const char *bundle);
/* One row in the manner of that answer. A text that is NULL or empty gets none. */
void info_print_row(const char *label, const char *text);
