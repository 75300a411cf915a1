/*
 * Moves a core into its file, by the method of the plan: from the kernel's stream (stream.h), or from the process's own
 * memory (direct.h). Either way the bytes are those of the kernel's core. A transfer does not fail as a whole. Its
 * result says why it stopped and up to where the file is right, and the outcome is judged from that.
 */
#pragma once

#include "crash/outcome.h"
#include "handler/transfer/origin.h"
#include "handler/transfer/stacks_from_stream.h"
#include "store/writer.h"

/*
 * Creates the core's file, and fills it. Afterwards the process may or may not have been let go. stacks may be NULL;
 * else it is shown what is read from the stream.
 */
struct transfer_result transfer_core(const struct plan *plan, const struct core_origin *origin, struct store *store,
                                     const struct record *record, struct writer *file,
                                     struct stacks_from_stream *stacks);
