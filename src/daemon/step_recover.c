/* What a handler left undone: a capture that died, and the counting of every crash. */
#include "base/clock.h"
#include "base/log.h"
#include "daemon/notify/entries.h"
#include "daemon/steps.h"
#include "store/corefile/remains.h"
#include "store/counters.h"
#include "store/retention/orphans.h"

static uint64_t recover_due(const struct job *job)
{
	if (job->record->outcome != OUTCOME_CAPTURING)
		return NEVER;
	AUTO(lock_release) struct lock busy = { 0 };
	if (lock_take(&busy, job->store, LOCK_BUSY, job->record->id, 0) == -EAGAIN)
		return clock_realtime() + SEC; /* its handler is still at work */
	return DUE_NOW;
}

static int recover_run(struct job *job)
{
	const char *id = job->record->id;
	AUTO(lock_release) struct lock busy = { 0 };
	int r = lock_take(&busy, job->store, LOCK_BUSY, id, 0);
	if (r < 0)
		return r;
	AUTO(edit_end) struct edit edit;
	r = edit_begin(&edit, job->store, id);
	if (r < 0 || edit.record->outcome != OUTCOME_CAPTURING)
		return r;

	take_remains(job->store, edit.record);
	/* On a full disk, the record can be saved only once these are gone. */
	orphans_remove_partial(job->store, id);
	edit.record->uncounted = true;
	r = edit_save(&edit);
	if (r < 0)
		return r;
	AUTO_RECORD struct record *shown = crash_with_paths(job->store, edit.record);
	entry_outcome(shown);
	return 0;
}

const struct step step_recover = { .name = "recover", .width = 2, .due = recover_due, .run = recover_run };

static uint64_t count_due(const struct job *job)
{
	if (!job->record->uncounted)
		return NEVER;
	return DUE_NOW;
}

static int count_run(struct job *job)
{
	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, job->store, job->record->id);
	if (r < 0)
		return r;
	r = counters_add(job->store, edit.record);
	if (edit.record->uncounted)
		return 0; /* it is still due */
	if (r < 0)
		log_failure(r, "%s is missing from the metrics: %s/" COUNTERS_FILE, job->record->id, job->store->path);
	return edit_save(&edit);
}

const struct step step_count = { .name = "count", .width = 1, .due = count_due, .run = count_run };
