/* The announce step: the journal entry that coredumpctl reads, and the choice of hooks. */
#include "daemon/steps.h"
#include "process/pod.h"
#include "report/entries.h"

/* The entry should give the core's final name, but it waits for one try at compressing, not for three. */
static uint64_t announce_due(const struct job *job)
{
	bool awaits_name =
		step_wants_compression(job) && !*object_text(step_state(job->record, "steps", "compress"), "error");
	return step_is_open(job->record, "announce") && step_trace.due(job) == NEVER && !awaits_name ? 0 : NEVER;
}

/* Hooks are chosen once, here, so that a new hook is not run for every old crash. */
static int choose_hooks(const struct job *job)
{
	AUTO_JSON json_t *patch = json_pack("{s:O?,s:O?}", "pod_uid", json_object_get(job->record, "pod_uid"),
	                                    "container_id", json_object_get(job->record, "container_id"));
	pod_describe(job->config->settings.kubelet_logs, patch);
	json_object_del(patch, "pod_uid");
	json_object_del(patch, "container_id");
	json_object_update(job->record, patch);

	FOREACH_N(hook, job->config->sections, job->config->section_count)
		if (hook->scope == SCOPE_HOOK && section_matches(hook, job->record) && !record_is_selftest(job->record))
			object_set_text(object_child(object_child(patch, "hooks"), hook->name), "state", "pending");
	return json_object_size(patch) > 0 ? record_patch(job->store, record_id(job->record), patch) : 0;
}

static int announce_run(struct job *job)
{
	int r = choose_hooks(job) ?: step_begin(job, "announce");
	if (r < 0)
		return r;
	r = entry_coredump(job->store, job->record);
	return step_end(job, "announce", record_id(job->record), r == -EAGAIN ? "journald is not reading" : NULL,
	                false);
}

const struct step step_announce = { "announce", 2, announce_due, announce_run };
