/* Runs corecatch-tracer. It holds the descriptors of one crash and nothing else, and its reply is as untrusted as
 * those. */
#pragma once

#include "answer/symbols/symbols.h"

/* stacks_fd is a raw core. NULL on success; else what went wrong. confined/tracer/main.c describes the reply. */
char *tracer_run(const struct store *store, const struct record *record, int stacks_fd,
                 const struct crash_symbols *symbols, json_t **ret_reply);
/* Takes the fields of the answer from such a reply, and no others. */
char *tracer_take_answer(struct record *record, const json_t *reply);
