/* Takes what the tracer has found into a record. */
#pragma once

#include "config/settings.h"
#include "record/record.h"
#include "trace/tracing.h"

/* Sets the trace, the signature, the location, the message and the cause. system_call is from the core's notes. */
void answer_take(struct record *record, const struct tracing *tracing, const struct settings *settings,
                 uint64_t system_call);
/* Moves all that a trace sets from one record to another. */
void answer_move(struct record *to, struct record *from);
