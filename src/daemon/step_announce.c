/* The announce step: the journal entry that coredumpctl reads, and the choice of hooks. */
#include "daemon/steps.h"
#include "policy/rules.h"
#include "report/entries.h"

static uint64_t announce_due(const struct job *job)
{
	const struct record *record = job->record;
	if (!task_is_open(record, &record->steps.announce) || step_trace.due(job) != NEVER)
		return NEVER;
	/* The entry should give the core's final name, but it waits for one try at compressing, not for three. */
	if (step_wants_compression(job) && is_empty(record->steps.compress.error))
		return NEVER;
	return DUE_NOW;
}

/* Hooks are chosen once, here, so that a new hook is not run for every old crash. */
static int choose_hooks(struct job *job)
{
	const struct config *config = job->config;
	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, job->store, job->record->id);
	if (r < 0)
		return r;

	struct record *record = edit.record;
	pod_find_names(config->settings.kubelet_logs, &record->cgroup, &record->pod);
	FOREACH_N(hook, config->sections, config->section_count)
		if (hook->scope == SCOPE_HOOK && section_matches(hook, record) && !record_is_selftest(record))
			record_add_hook(record, hook->name);
	if (record->hooks.count > 0 || record->pod.name)
		r = edit_save(&edit);

	record_free(&job->record);
	job->record = TAKE(edit.record, NULL);
	return r;
}

static int announce_run(struct job *job)
{
	int r = choose_hooks(job);
	if (r < 0)
		return r;
	r = step_begin(&step_announce, job);
	if (r < 0)
		return r;

	const char *failure = NULL;
	if (entry_coredump(job->store, job->record) == -EAGAIN)
		failure = "journald is not reading";
	return step_end(&step_announce, job, NULL, failure, false);
}

static struct task *announce_task(const struct job *job, struct record *record)
{
	(void)job;
	return &record->steps.announce;
}

const struct step step_announce = {
	.name = "announce",
	.width = 2,
	.due = announce_due,
	.run = announce_run,
	.task = announce_task,
};
