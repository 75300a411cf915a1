/* The trace step. It first makes up for what a handler without a process could not keep: stacks and binaries. */
#include "archive/by_path.h"
#include "archive/stacksfile.h"
#include "base/child.h"
#include "daemon/steps.h"
#include "policy/rules.h"
#include "trace/answer.h"
#include "trace/signature.h"
#include "trace/trace.h"

static bool can_be_traced(const struct record *record)
{
	return crash_stacks(record) || (crash_core(record) && record_has_known_core(record));
}

static uint64_t trace_due(const struct job *job)
{
	if (!can_be_traced(job->record) || !task_is_open(job->record, &job->record->steps.trace))
		return NEVER;
	return DUE_NOW;
}

/* An old crash gets today's signature, so that it is grouped with the new ones. It is not announced again. */
static uint64_t retrace_due(const struct job *job)
{
	const struct record *record = job->record;
	if (!record->signature || known_or(record->signature_version, 1) >= SIGNATURE_VERSION)
		return NEVER;
	if (!can_be_traced(record) || task_is_open(record, &record->steps.announce) ||
	    record->steps.retrace.state == TASK_FAILED)
		return NEVER;
	return DUE_NOW;
}

static int make_stacks_in_memory(const struct stacks *stacks, struct corefile *ret)
{
	AUTO_CLOSE int fd = child_buffer("");
	if (fd < 0)
		return fd;
	uint64_t size_bytes = 0;
	int r = stacks_write(stacks, sink_from_fd(&fd), &size_bytes);
	if (r < 0)
		return r;
	if (size_bytes == 0)
		return -ENODATA;
	return corefile_open(ret, fd, false);
}

static int make_stacks(const struct job *job, struct corefile *ret)
{
	AUTO(corefile_close) struct corefile core = COREFILE_NONE;
	AUTO(core_view_close) struct core_view view = { 0 };
	int r = corefile_open_core(&core, job->store, job->record);
	if (r >= 0)
		r = core_view_open(&view, &core);
	if (r < 0)
		return r;

	AUTO(stacks_free) struct stacks stacks = { .head = &view.head, .notes = &view.notes, .memory = view.memory };
	AUTO(writer_close) struct writer writer = WRITER_NONE;
	/* Without room in the store, stacks in memory still give a trace. */
	if (stacks_store(&writer, job->store, job->record, &stacks, UNLIMITED, SAVE_DURABLY).status != STACKS_KEPT)
		return make_stacks_in_memory(&stacks, ret);
	text_replace(&job->record->stacks, writer.name);
	return corefile_open(ret, writer.fd, false);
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

/* NULL on success; else what went wrong, and whether another attempt would be in vain. */
static char *trace(const struct job *job, bool *ret_is_final)
{
	AUTO(corefile_close) struct corefile stacks = COREFILE_NONE;
	AUTO(core_view_close) struct core_view view = { 0 };
	int r;
	if (crash_stacks(job->record))
		r = corefile_open_stacks(&stacks, job->store, job->record);
	else
		r = make_stacks(job, &stacks);
	if (r >= 0)
		r = core_view_open(&view, &stacks);
	if (r < 0) {
		*ret_is_final = r == -EBADMSG || r == -ENOEXEC || r == -ENODATA || r == -E2BIG || r == -ENOENT;
		return text_copy(corefile_strerror(r));
	}

	if (!job->record->binaries.is_present)
		binaries_keep_by_path(job->store, job->record, &view);
	struct settings settings = rule_settings(job->config, job->record);
	return trace_crash(job->store, job->record, &stacks, &view, &settings);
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
	AUTO_FREE char *failure = trace(job, &is_final);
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
	return run_as(&step_retrace, job);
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
