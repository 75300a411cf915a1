/*
 * The answer to a crash: where, why, and which bug. The tracer, a program without privileges, reads the core and the
 * binaries, and returns frames and a message as data (trace.h, tracing.h). The rest of this folder makes the cause, the
 * signature and the text from that data, and believes none of it. This file takes them into the record.
 */
#pragma once

#include "answer/tracing.h"
#include "config/settings.h"
#include "crash/record.h"

/* From this version on, a message is proved to be the process's own. */
#define ANSWER_VERSION 2

/*
 * Sets the trace, the signature, the location, the message, the cause and the values. system_call is from the core's
 * notes. It gives false, and changes nothing, if the record has an answer that knows more.
 */
bool answer_take(struct record *record, struct tracing *tracing, const struct settings *settings, uint64_t system_call);
/* Moves all that a trace sets from one record to another. */
void answer_move(struct record *to, struct record *from);

/* Whether it has a last output that others may have written to. Only the journal tells who wrote each line. */
bool answer_output_is_shared(const struct record *record);
/* Whether its message is from before ANSWER_VERSION. */
bool answer_is_unproved(const struct record *record);
/* For a record that cannot be traced again: takes back such a message and its cause, if they may be from a shared log.
 */
void answer_withdraw_unproved(struct record *record);
