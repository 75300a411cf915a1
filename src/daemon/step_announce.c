/*
 * Telling of a crash. The announce step sends the journal entry that coredumpctl reads, and chooses the hooks. It needs
 * the core's final name, so it waits for the compression. The preview step does what need not wait for that.
 */
#include "answer/bug_memory.h"
#include "crash/rules.h"
#include "daemon/notify/entries.h"
#include "daemon/steps.h"

/* It waits for one try at compressing, not for three. */
static bool waits_for_compression(const struct job *job)
{
	return step_wants_compression(job) && is_empty(job->record->steps.compress.error);
}

static bool is_traced_and_unannounced(const struct job *job)
{
	return task_is_open(job->record, &job->record->steps.announce) && job_has_answer(job);
}

static bool hook_is_chosen(const struct job *job, const struct section *hook, const struct record *record,
                           enum when when)
{
	return hook_matches(hook, record) && (when == WHEN_STORED || config_settings(job->config, hook).when == when);
}

/* Hooks are chosen once, here, so that a new hook is not run for every old crash. */
static int choose_hooks(struct job *job, enum when when)
{
	const struct config *config = job->config;
	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, job->store, job->record->id);
	if (r < 0)
		return r;

	struct record *record = edit.record;
	pod_find_names(config->settings.kubelet_logs, &record->cgroup, &record->pod);
	FOREACH_N(hook, config->sections, config->section_count)
		if (hook_is_chosen(job, hook, record, when))
			record_add_hook(record, hook->name);
	if (record->hooks.count > 0 || record->pod.name)
		r = edit_save(&edit);

	record_free(&job->record);
	job->record = TAKE(edit.record, NULL);
	return r;
}

/* result is that of sending the entry. */
static int end_telling(const struct step *step, const struct job *job, int result)
{
	const char *failure = NULL;
	if (result == -EAGAIN)
		failure = "journald is not reading";
	return step_end(step, job, NULL, failure, false);
}

/* A small core is compressed in a moment, so its trace is not sent twice. */
static bool needs_early_entry(const struct job *job)
{
	return job_size_class(job) != SIZE_SMALL && job->record->steps.trace.state == TASK_DONE;
}

static uint64_t preview_due(const struct job *job)
{
	if (!task_is_open(job->record, &job->record->steps.preview) || !is_traced_and_unannounced(job) ||
	    !waits_for_compression(job))
		return NEVER;

	FOREACH_N(hook, job->config->sections, job->config->section_count)
		if (hook_is_chosen(job, hook, job->record, WHEN_TRACED))
			return DUE_NOW;
	if (needs_early_entry(job))
		return DUE_NOW;
	return NEVER;
}

static int preview_run(struct job *job)
{
	int r = choose_hooks(job, WHEN_TRACED);
	if (r >= 0)
		r = step_begin(&step_preview, job);
	if (r < 0)
		return r;
	struct history history = bug_history(job->store, job->record);
	if (needs_early_entry(job))
		r = entry_trace(job->store, job->record, &history);
	return end_telling(&step_preview, job, r);
}

static struct task *preview_task(const struct job *job, struct record *record)
{
	(void)job;
	return &record->steps.preview;
}

const struct step step_preview = {
	.name = "preview",
	.width = 2,
	.due = preview_due,
	.run = preview_run,
	.task = preview_task,
};

static uint64_t announce_due(const struct job *job)
{
	if (!is_traced_and_unannounced(job) || waits_for_compression(job))
		return NEVER;
	return DUE_NOW;
}

static int announce_run(struct job *job)
{
	int r = choose_hooks(job, WHEN_STORED);
	if (r >= 0)
		r = step_begin(&step_announce, job);
	if (r < 0)
		return r;
	/* The core may be small by now, so its plain size tells whether the preview has had an entry. */
	bool was_shown = job->record->steps.preview.state == TASK_DONE &&
	                 known_or(job->record->core_bytes, 0) > SMALL_CORE_BYTES;
	struct history history = bug_history(job->store, job->record);
	return end_telling(&step_announce, job, entry_coredump(job->store, job->record, &history, !was_shown));
}

static struct task *announce_task(const struct job *job, struct record *record)
{
	(void)job;
	return &record->steps.announce;
}

const struct step step_announce = {
	.name = "announce",
	.keeps_order = true, /* coredumpctl takes the last entry for the newest crash */
	.width = 2,
	.due = announce_due,
	.run = announce_run,
	.task = announce_task,
};

void step_announce_new_name(const struct job *job)
{
	AUTO_RECORD struct record *record = NULL;
	if (record_load(job->store, job->record->id, RECORD_WHOLE, &record) < 0 ||
	    record->steps.announce.state == TASK_NEW || record_is_imported(record))
		return;
	struct history history = bug_history(job->store, record);
	entry_coredump(job->store, record, &history, false);
}
