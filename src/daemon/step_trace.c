/* The steps that trace a crash, and trace it again after an upgrade. */
#include "answer/answer.h"
#include "answer/signature.h"
#include "answer/stored.h"
#include "base/io.h"
#include "daemon/steps.h"
#include "plan/rules.h"

static uint64_t trace_due(const struct job *job)
{
	if (!crash_can_be_traced(job->record) || !task_is_open(job->record, &job->record->steps.trace))
		return NEVER;
	return DUE_NOW;
}

static bool can_be_traced_again(const struct record *record)
{
	return crash_can_be_traced(record) && record->steps.retrace.state != TASK_FAILED;
}

/* An old crash gets today's signature, so that it is grouped with the new ones, and today's answer. */
static uint64_t retrace_due(const struct job *job)
{
	const struct record *record = job->record;
	if (task_is_open(record, &record->steps.announce))
		return NEVER;
	bool has_old_signature = record->signature && known_or(record->signature_version, 1) < SIGNATURE_VERSION;
	if (answer_is_unproved(record) || (has_old_signature && can_be_traced_again(record)))
		return DUE_NOW;
	return NEVER;
}

/* Moves only this step's fields into the stored record, which may have been pinned or evicted meanwhile. */
static int save_trace(const struct job *job, bool has_made_stacks)
{
	struct record *traced = job->record;
	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, job->store, traced->id);
	if (r == -ENOENT)
		crash_file_remove(job->store, traced->id, FILE_STACKS);
	if (r < 0)
		return r;

	struct record *stored = edit.record;
	if (has_made_stacks)
		text_replace(&stored->stacks, traced->stacks);
	answer_move(stored, traced);
	return edit_save(&edit);
}

static int run_as(const struct step *step, struct job *job)
{
	struct record *record = job->record;
	AUTO(lock_release) struct lock busy = { 0 };
	int r = lock_take(&busy, job->store, LOCK_BUSY, record->id, LOCK_TIMEOUT_USEC);
	if (r >= 0)
		r = step_begin(step, job);
	if (r < 0)
		return r;

	/* Soon, before the pod's folders go. */
	pod_find_names(job->config->settings.kubelet_logs, &record->cgroup, &record->pod);

	bool had_stacks = crash_stacks(record), is_final = false;
	AUTO_FREE char *file = text_copy_or_null(crash_stacks(record) ?: crash_core(record));
	struct settings settings = rule_settings(job->config, record);
	AUTO_FREE char *failure = trace_stored_crash(job->store, record, &settings, &is_final);
	r = save_trace(job, !had_stacks);
	if (r < 0)
		return r;
	return step_end(step, job, file, failure, is_final);
}

static int trace_run(struct job *job)
{
	return run_as(&step_trace, job);
}

static int retrace_run(struct job *job)
{
	if (can_be_traced_again(job->record))
		return run_as(&step_retrace, job);

	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, job->store, job->record->id);
	if (r < 0)
		return r;
	answer_withdraw_unproved(edit.record);
	return edit_save(&edit);
}

static struct task *retrace_task(const struct job *job, struct record *record)
{
	(void)job;
	return &record->steps.retrace;
}

const struct step step_retrace = {
	.name = "retrace", .width = 1, .due = retrace_due, .run = retrace_run, .task = retrace_task
};

static struct task *trace_task(const struct job *job, struct record *record)
{
	(void)job;
	return &record->steps.trace;
}

const struct step step_trace = {
	.name = "trace", .width = 2, .spare = 1, .due = trace_due, .run = trace_run, .task = trace_task
};
