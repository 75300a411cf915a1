/* Moves a core into its file, by the method of the plan. */
#pragma once

#include "elfcore/notes.h"
#include "intake/intake.h"
#include "plan/outcome.h"
#include "release/permit.h"
#include "transfer/stacks_from_stream.h"
#include "writer/writer.h"

/* Where a transfer gets the core. */
struct core_origin {
	struct intake *intake;
	/* The rest is needed only by a plan that reads directly. */
	const struct core_head *head;
	const struct core_notes *notes;
	const struct process *process;
	struct permit *permit; /* NULL unless the process is to be released early */
	/* Called once the memory of a process that is not released early has been read, and before it is let go. */
	void (*before_release)(const void *context);
	const void *context;
};

/*
 * Creates the core's file, and fills it. Afterwards the process may or may not have been let go. stacks may be NULL;
 * else it is shown what is read from the stream.
 */
struct transfer_result transfer_core(const struct plan *plan, const struct core_origin *origin, struct store *store,
                                     const struct record *record, struct writer *file,
                                     struct stacks_from_stream *stacks);
