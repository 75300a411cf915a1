/* Chooses between an early release, a copy in the handler's memory, and a hold until the core is written. */
#include "handler/let_go.h"

#include "base/clock.h"
#include "handler/identify.h"
#include "handler/transfer/result.h"

#define MAX_EXIT_USEC (500 * MSEC)

void let_go_early(struct early *early, const struct facts *facts, const struct plan *plan, bool has_stacks)
{
	/* If there turns out to be no room for a core, only the stream can still give the stacks. */
	bool needs_stream = plan->cause == CAUSE_NO_ROOM && !has_stacks;
	if (!facts->memory || early->permit->refusal == HOLD_BY_SETTING || !plan_can_wait(plan) || needs_stream) {
		permit_close(early->permit);
		return;
	}

	early->process = facts->memory;
	early->core = &facts->core;
	if (early_release(early, plan_store_bytes(plan)))
		return;

	permit_close(early->permit);
	if (plan->needed_bytes >= EARLY_THRESHOLD_BYTES || plan->cause == CAUSE_NO_ROOM)
		early_copy(early, plan->needed_bytes);
}

/* The process keeps its ports until it has freed its memory. Writing the core now would take CPUs from that. */
void let_go_after_copy(const struct early *early, const struct facts *facts)
{
	intake_release(early->intake);
	process_wait_for_exit(early->process, clock_deadline(MIN(MAX_EXIT_USEC, patience_in_hold(&facts->settings))));
	intake_note_progress(early->intake);
}

struct transfer_result let_go_finish(struct early *early, struct transfer_result core)
{
	bool was_wiped = early->way != EARLY_NOT && !early_finish(early);
	if (was_wiped && core.stop != STOP_NONE)
		core = stopped(STOP_MEMORY_WIPED, 0, 0);

	core.released_early = early->way == EARLY_RELEASED;
	core.through_memory = early->way == EARLY_COPIED;
	core.oom_unshielded = core.released_early && early->oom_unshielded;
	core.oom_kills = early->oom_kills;
	core.not_early = hold_reason_text(early->refusal);
	return core;
}
