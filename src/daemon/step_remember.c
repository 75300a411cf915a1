/* The step that adds a crash to its bug, and gives it its novelty. */
#include "answer/bug_memory.h"
#include "base/log.h"
#include "crash/burst.h"
#include "crash/rules.h"
#include "daemon/steps.h"
#include "store/counters.h"

bool job_has_answer(const struct job *job)
{
	return step_access.due(job) == NEVER && step_trace.due(job) == NEVER && !bug_awaits_memory(job->record);
}

static uint64_t remember_due(const struct job *job)
{
	if (step_trace.due(job) != NEVER || !bug_awaits_memory(job->record))
		return NEVER;
	return DUE_NOW;
}

static bool bug_has_recent_core(const struct job *job, uint64_t interval_usec)
{
	const struct stored_crash *own = inventory_find(job->inventory, job->record->id);
	uint64_t bug = bug_hash_of(job->record);
	FOREACH_N(other, job->inventory->crashes, job->inventory->crash_count)
		if (own && other != own && other->bug == bug && other->bytes[PART_CORE] > 0 && !other->awaits_novelty &&
		    owners_are_kin(other->owner, own->owner, SAME_PROGRAM) &&
		    add_or_max(other->arrived_usec, interval_usec) > own->arrived_usec)
			return true;
	return false;
}

/* The handler has gone by the look of the stack, which stale words can change. The signature knows better. */
static void drop_core_of_repeat(const struct job *job, struct record *record)
{
	struct settings settings = rule_settings(job->config, record);
	if (!record->past_burst || record->novelty != NOVELTY_REPEAT || !record->signature || record->pinned ||
	    !crash_core(record) || !bug_has_recent_core(job, settings.interval_usec))
		return;
	if (crash_file_remove(job->store, record->id, crash_file_of(record->id, record->core)) < 0)
		return;

	AUTO_FREE char *reason =
		text_format("The program has used its Burst=%" PRIu64
	                    " full cores, and this bug has one; see its earlier crashes, or raise Burst.",
	                    settings.burst);
	crash_forget_core(record, reason);
	burst_give_back(record, &settings, 0);
}

static int remember_run(struct job *job)
{
	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, job->store, job->record->id);
	if (r < 0)
		return r;

	/* Neither failure holds up the page. */
	r = bug_remember(job->store, edit.record);
	if (r < 0)
		log_failure(r, "The bug of %s cannot be noted in %s/" BUGS_FOLDER, job->record->id, job->store->path);
	r = counters_add_novelty(job->store, edit.record);
	if (r < 0)
		log_failure(r, "The novelty of %s is missing from the metrics", job->record->id);

	/* This is decided once, so that a new SentryDSN gets no events of old crashes. */
	if (job->config->settings.sentry_dsn)
		edit.record->sentry.state = TASK_PENDING;
	drop_core_of_repeat(job, edit.record);
	return edit_save(&edit);
}

const struct step step_remember = { .name = "remember", .width = 1, .due = remember_due, .run = remember_run };
