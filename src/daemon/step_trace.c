/* The steps that trace a crash, and trace it again after an upgrade, or once a symbol server answers. */
#include "answer/answer.h"
#include "answer/signature.h"
#include "answer/stored.h"
#include "base/io.h"
#include "crash/rules.h"
#include "daemon/steps.h"

static uint64_t trace_due(const struct job *job)
{
	if (!crash_can_be_traced(job->record) || !task_is_open(job->record, &job->record->steps.trace))
		return NEVER;
	if (step_access.due(job) != NEVER)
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

/* The caller has marked the crash busy. */
static int trace_and_save(struct job *job, char **ret_failure, bool *ret_is_final)
{
	struct record *record = job->record;
	/* Soon, before the pod's folders go. */
	pod_find_names(job->config->settings.kubelet_logs, &record->cgroup, &record->pod);

	bool had_stacks = crash_stacks(record);
	struct settings settings = rule_settings(job->config, record);
	*ret_failure = trace_stored_crash(job->store, record, &settings, ret_is_final);
	return trace_save(job->store, record, !had_stacks);
}

static int run_as(const struct step *step, struct job *job)
{
	struct record *record = job->record;
	AUTO(lock_release) struct lock busy = { 0 };
	int r = lock_take(&busy, job->store, LOCK_BUSY, record->id, LOCK_TIMEOUT_USEC);
	/* An earlier upgrade's attempts do not count. */
	if (step->task(job, record)->state == TASK_DONE)
		step->task(job, record)->attempts = 0;
	if (r >= 0)
		r = step_begin(step, job);
	if (r < 0)
		return r;

	bool is_final = false;
	AUTO_FREE char *file = text_copy_or_null(crash_stacks(record) ?: crash_core(record)), *failure = NULL;
	r = trace_and_save(job, &failure, &is_final);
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

static int symbols_run(struct job *job)
{
	AUTO(lock_release) struct lock busy = { 0 };
	AUTO_FREE char *failure = NULL;
	int r = lock_take(&busy, job->store, LOCK_BUSY, job->record->id, LOCK_TIMEOUT_USEC);
	if (r < 0)
		return r;
	return trace_and_save(job, &failure, &(bool){ false });
}

const struct step step_symbols = { .name = "symbols", .width = 1, .due = symbols_due, .run = symbols_run };
