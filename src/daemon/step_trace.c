/*
 * The first step: it finishes the record of a capture that died, and traces the crash. A crash comes back to it after
 * an upgrade, and when a symbol server is to be asked again. Those two have queues of their own.
 */
#include "answer/trace.h"
#include "base/clock.h"
#include "crash/entry.h"
#include "crash/rules.h"
#include "daemon/steps.h"
#include "store/corefile/remains.h"
#include "store/old_access.h"
#include "store/retention/orphans.h"

bool job_is_traced(const struct job *job)
{
	const struct record *record = job->record;
	return record->outcome != OUTCOME_CAPTURING &&
	       (!crash_can_be_traced(record) || !task_is_open(record, &record->steps.trace));
}

static uint64_t trace_due(const struct job *job)
{
	AUTO(lock_release) struct lock busy = { 0 };
	if (job_is_traced(job))
		return NEVER;
	if (job->record->outcome == OUTCOME_CAPTURING &&
	    lock_take(&busy, job->store, LOCK_BUSY, job->record->id, 0) == -EAGAIN)
		return clock_realtime() + SEC; /* its storer is still at work */
	return DUE_NOW;
}

/* An old crash gets today's signature, so that it is grouped with the new ones, and today's answer. */
static bool has_old_answer(const struct record *record)
{
	return record->signature && known_or(record->signature_version, 1) < SIGNATURE_VERSION &&
	       crash_can_be_traced(record) && record->steps.retrace.state != TASK_FAILED;
}

static uint64_t retrace_due(const struct job *job)
{
	if (job_is_traced(job) && (has_old_answer(job->record) || old_access_is_unchecked(job->record)))
		return DUE_NOW;
	return NEVER;
}

/* The trace itself notes when the next attempt is due. Whoever runs the daemon once wants one now. */
static uint64_t symbols_due(const struct job *job)
{
	const struct record *record = job->record;
	if (!record->symbols_error || !job->config->settings.debuginfod_urls || !crash_can_be_traced(record) ||
	    task_is_open(record, &record->steps.announce))
		return NEVER;
	if (job->is_once)
		return DUE_NOW;
	return known_or(record->steps.symbols.next_usec, DUE_NOW);
}

static int recover(struct job *job)
{
	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, job->store, job->record->id);
	if (r < 0)
		return r;
	if (edit.record->outcome == OUTCOME_CAPTURING) {
		take_remains(job->store, edit.record);
		/* On a full disk, the record can be saved only once these are gone. */
		orphans_remove_partial(job->store, job->record->id);
		edit.record->uncounted = true;
		r = edit_save(&edit);
		AUTO_RECORD struct record *shown = crash_with_paths(job->store, edit.record);
		if (r >= 0)
			entry_outcome(shown);
	}
	SWAP(job->record, edit.record);
	return r;
}

static int trace(struct job *job)
{
	struct record *record = job->record;
	bool counts_attempts = job->step != &step_symbols;
	/* An earlier upgrade's attempts do not count. */
	if (counts_attempts && job_task(job, record)->state == TASK_DONE)
		job_task(job, record)->attempts = 0;
	int r = 0;
	if (counts_attempts)
		r = step_begin(job);
	if (r < 0)
		return r;

	/* Soon, before the pod's folders go. */
	pod_find_names(job->config->settings.kubelet_logs, &record->cgroup, &record->pod);
	bool is_final = false;
	struct settings settings = rule_settings(job->config, record);
	AUTO_FREE char *file = text_copy_or_null(crash_stacks(record) ?: crash_core(record));
	AUTO_FREE char *failure = trace_stored_crash(job->store, record, &settings, &is_final);
	if (!failure && has_old_answer(record)) {
		failure = text_copy("what is left of it tells less than its answer, which therefore stays");
		is_final = true;
	}
	if (counts_attempts)
		step_note_end(job, record, file, failure, is_final);
	return trace_save(job->store, record);
}

static int trace_run(struct job *job)
{
	AUTO(lock_release) struct lock busy = { 0 };
	int r = lock_take(&busy, job->store, LOCK_BUSY, job->record->id, LOCK_TIMEOUT_USEC);
	if (r >= 0 && job->record->outcome == OUTCOME_CAPTURING)
		r = recover(job);
	if (r >= 0 && old_access_is_unchecked(job->record))
		r = old_access_check(job->store, job->record);
	if (r < 0 || job->step->due(job) > clock_realtime())
		return r;
	return trace(job);
}

const struct step step_trace = {
	.name = "trace",
	.width = 2,
	.spare = 1,
	.order = ORDER_LEADS,
	.task_offset = offsetof(struct record, steps.trace),
	.due = trace_due,
	.run = trace_run,
};

const struct step step_retrace = {
	.name = "retrace",
	.width = 1,
	.order = ORDER_LEADS, /* without it, an old bug could seem new */
	.task_offset = offsetof(struct record, steps.retrace),
	.due = retrace_due,
	.run = trace_run,
};

const struct step step_symbols = {
	.name = "symbols",
	.width = 1,
	.task_offset = offsetof(struct record, steps.symbols),
	.due = symbols_due,
	.run = trace_run,
};
