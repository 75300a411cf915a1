/* Moves a core into its file, by the method of the plan. */
#pragma once

#include "plan/outcome.h"
#include "transfer/origin.h"
#include "transfer/stacks_from_stream.h"
#include "writer/writer.h"

/*
 * Creates the core's file, and fills it. Afterwards the process may or may not have been let go. stacks may be NULL;
 * else it is shown what is read from the stream.
 */
struct transfer_result transfer_core(const struct plan *plan, const struct core_origin *origin, struct store *store,
                                     const struct record *record, struct writer *file,
                                     struct stacks_from_stream *stacks);
