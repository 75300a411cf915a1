/*
 * Telling of a crash: it is counted, added to its bug, given its hooks, and sent to the journal for coredumpctl. That
 * entry needs the core's final name, and so waits for the compression. The preview does all the rest before that.
 */
#include "answer/bug_memory.h"
#include "base/log.h"
#include "crash/burst.h"
#include "crash/rules.h"
#include "daemon/notify/entries.h"
#include "daemon/steps.h"
#include "store/bug_files.h"
#include "store/counters.h"

/* It waits for one try at compressing, not for three. */
static bool waits_for_compression(const struct job *job)
{
	return job_wants_compression(job) && is_empty(job->record->steps.compress.error);
}

static bool wants_it_traced(const struct job *job, const struct section *hook)
{
	return hook->scope == SCOPE_HOOK && config_settings(job->config, hook).when == WHEN_TRACED;
}

/* A small core is compressed in a moment, so it gets a preview only for a hook's sake. */
static uint64_t preview_due(const struct job *job)
{
	const struct record *record = job->record;
	if (!job_is_traced(job) || !task_is_open(record, &record->steps.preview) ||
	    !task_is_open(record, &record->steps.announce) || !waits_for_compression(job))
		return NEVER;

	FOREACH_N(hook, job->config->sections, job->config->section_count)
		if (wants_it_traced(job, hook))
			return DUE_NOW;
	if (job_size_class(job) != SIZE_SMALL)
		return DUE_NOW;
	return NEVER;
}

static uint64_t announce_due(const struct job *job)
{
	const struct record *record = job->record;
	if (job_is_traced(job) && !waits_for_compression(job) &&
	    (task_is_open(record, &record->steps.announce) || record->uncounted))
		return DUE_NOW;
	return NEVER;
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

/* No failure here holds up the page. */
static void remember(const struct job *job, struct record *record)
{
	int r = bug_remember(job->store, record);
	if (r < 0)
		log_failure(r, "The bug of %s cannot be noted in %s/" BUGS_FOLDER, record->id, job->store->path);

	/* This is decided once, so that a new SentryDSN gets no events of old crashes. */
	if (job->config->settings.sentry_dsn)
		record->sentry.state = TASK_PENDING;
	drop_core_of_repeat(job, record);
}

static void count(const struct job *job, struct record *record)
{
	int r = counters_add(job->store, record);
	if (r < 0 && !record->uncounted)
		log_failure(r, "%s is missing from the metrics: %s/" COUNTERS_FILE, record->id, job->store->path);
}

/* -EAGAIN if journald is not reading. */
static int send_entry(const struct job *job, const struct record *record)
{
	struct history history = bug_history(job->store, record);
	/* The core may be small by now, so its plain size tells whether the preview has had an entry. */
	bool was_shown = record->steps.preview.state == TASK_DONE && known_or(record->core_bytes, 0) > SMALL_CORE_BYTES;
	if (job->step == &step_announce)
		return entry_coredump(job->store, record, &history, !was_shown);
	if (job_size_class(job) != SIZE_SMALL && record->steps.trace.state == TASK_DONE)
		return entry_trace(job->store, record, &history);
	return 0;
}

/* Hooks are chosen once, here, so that a new hook is not run for every old crash. */
static void tell(const struct job *job, struct record *record)
{
	pod_find_names(job->config->settings.kubelet_logs, &record->cgroup, &record->pod);
	FOREACH_N(hook, job->config->sections, job->config->section_count)
		if (hook_matches(hook, record) && (job->step == &step_announce || wants_it_traced(job, hook)))
			record_add_hook(record, hook->name);

	const char *failure = NULL;
	if (send_entry(job, record) == -EAGAIN)
		failure = "journald is not reading";
	step_note_end(job, record, NULL, failure, false);
}

static int announce_run(struct job *job)
{
	bool is_open = task_is_open(job->record, job_task(job, job->record));
	AUTO(edit_end) struct edit edit = { 0 };
	int r = 0;
	if (is_open)
		r = step_begin(job);
	if (r >= 0)
		r = edit_begin(&edit, job->store, job->record->id);
	if (r < 0)
		return r;

	if (bug_awaits_memory(edit.record))
		remember(job, edit.record);
	if (edit.record->uncounted)
		count(job, edit.record);
	if (is_open)
		tell(job, edit.record);
	else if (edit.record->uncounted)
		return 0; /* nothing has changed */
	return edit_save(&edit);
}

const struct step step_preview = {
	.name = "preview",
	.width = 2,
	.order = ORDER_KEPT,
	.task_offset = offsetof(struct record, steps.preview),
	.due = preview_due,
	.run = announce_run,
};

const struct step step_announce = {
	.name = "announce",
	.width = 2,
	.order = ORDER_KEPT,
	.task_offset = offsetof(struct record, steps.announce),
	.due = announce_due,
	.run = announce_run,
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
