/* Hooks, uploads and events for Sentry. Unlike the other steps they are never given up, but tried again after growing
 * delays. */
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "base/log.h"
#include "base/thread.h"
#include "crash/rules.h"
#include "daemon/notify/hook.h"
#include "daemon/notify/sentry.h"
#include "daemon/steps.h"
#include "daemon/upload/upload.h"
#include "store/records.h"

#define LONGEST_DELAY_USEC (6 * HOUR)

/* How many bundles of each bug and build have been uploaded. The count outlives the crashes' eviction. */

/* The file is { KEY: count }, with the key that was used last at its end. */

/* Past so many, the bug that has been quiet for longest is forgotten. */
#define MAX_KEYS 10000

/* Without a signature, the program and the signal stand for the bug. Another remote starts from 0. */
static char *make_key(const struct record *record, const char *remote)
{
	AUTO_FREE char *text = text_format("%s\n%s\n%s", remote, record->signature ?: "", record->build_id ?: "");
	if (!record->signature)
		text_append(&text, "\n%s\n%" PRIu64, record_program(record), record->signal);
	return text_format("%016" PRIx64, hash_text(text));
}

/* Gives 0 if that cannot be read: a bundle too many is better than none. */
static uint64_t uploads_count(const struct store *store, const struct record *record, const char *remote)
{
	AUTO_JSON json_t *counts = store_read_state(store, UPLOADS_FILE);
	AUTO_FREE char *key = make_key(record, remote);
	return object_number(counts, key, 0);
}

static int uploads_add(const struct store *store, const struct record *record, const char *remote)
{
	AUTO(lock_release) struct lock lock = { 0 };
	int r = lock_take(&lock, store, LOCK_EDIT, UPLOADS_FILE, LOCK_TIMEOUT_USEC);
	if (r < 0)
		return r;

	AUTO_JSON json_t *counts = store_read_state(store, UPLOADS_FILE);
	AUTO_FREE char *key = make_key(record, remote);
	uint64_t count = object_number(counts, key, 0);
	json_object_del(counts, key);
	object_set_number(counts, key, count + 1);
	if (json_object_size(counts) > MAX_KEYS)
		json_object_del(counts, json_object_iter_key(json_object_iter(counts)));

	AUTO_FREE char *text = must(json_dumps(counts, JSON_COMPACT));
	return replace_file(store->root_fd, UPLOADS_FILE, text, 0600);
}

static uint64_t delivery_due(const struct record *record, const struct task *task, enum when when)
{
	if (record->outcome == OUTCOME_CAPTURING ||
	    (when == WHEN_STORED && task_is_open(record, &record->steps.announce)))
		return NEVER;
	if (task->state == TASK_DONE)
		return NEVER;
	return known_or(task->next_usec, DUE_NOW);
}

/* The state for the attempt that is now made, as if it were to fail. */
static struct task pending(const struct task *before, uint64_t retry_usec)
{
	struct task task = *before;
	task.state = TASK_PENDING;
	task.attempts = known_or(before->attempts, 0) + 1;

	uint64_t delay_usec = retry_usec;
	for (uint64_t i = 1; i < task.attempts && delay_usec > 0 && delay_usec < LONGEST_DELAY_USEC; i++)
		delay_usec = MIN(delay_usec * 2, LONGEST_DELAY_USEC);
	task.next_usec = DUE_NOW;
	if (delay_usec > 0)
		task.next_usec = MIN((uint64_t)INT64_MAX, add_or_max(clock_realtime(), delay_usec));
	return task;
}

/* The state after that attempt. failure is NULL if it went well. */
static struct task ended(const struct task *before, uint64_t retry_usec, char *failure)
{
	struct task task = pending(before, retry_usec);
	task.error = failure;
	if (!failure) {
		task.state = TASK_DONE;
		task.done_usec = clock_realtime();
		task.next_usec = UNKNOWN;
	}
	return task;
}

static struct settings hook_settings(const struct job *job)
{
	return config_settings(job->config, config_find_section(job->config, SCOPE_HOOK, job->hook));
}

static uint64_t hook_due(const struct job *job)
{
	const struct task *hook = record_find_hook(job->record, job->hook);
	if (!hook)
		return NEVER;
	return delivery_due(job->record, hook, hook_settings(job).when);
}

static int hook_step_run(struct job *job)
{
	waits_end_on_sigterm();
	struct settings settings = hook_settings(job);
	const struct task *before = job_task(job, job->record);
	int r = step_save(job, pending(before, settings.retry_usec));
	if (r < 0)
		return r;

	AUTO_FREE char *failure = hook_run(job->store, job->record, job->hook, &settings);
	return step_save(job, ended(before, settings.retry_usec, failure));
}

const struct step step_hook = { .name = "hook", .width = 4, .spare = 4, .due = hook_due, .run = hook_step_run };

static uint64_t upload_due(const struct job *job)
{
	struct settings settings = rule_settings(job->config, job->record);
	if (!crash_awaits_upload(job->record, &settings))
		return NEVER;
	return delivery_due(job->record, &job->record->upload, WHEN_STORED);
}

/* UploadBandwidth is for all uploads together, so under it there is one queue. */
static enum size_class upload_size_class(const struct job *job)
{
	if (job->config->settings.upload_bytes_per_second != UNLIMITED)
		return SIZE_SMALL;
	return job_size_class(job);
}

struct sending {
	const struct job *job;
	const struct settings *settings;
	bool record_only;
	char *failure;
};

static void *send_upload(void *argument)
{
	struct sending *upload = argument;
	upload->failure =
		upload_run(upload->job->record, upload->settings, upload->job->config->path, upload->record_only);
	return NULL;
}

static int upload_step_run(struct job *job)
{
	const struct record *record = job->record;
	struct settings settings = rule_settings(job->config, record);
	int r = step_save(job, pending(&record->upload, settings.upload_retry_usec));
	if (r < 0)
		return r;

	waits_end_on_sigterm();
	struct sending upload = {
		.job = job,
		.settings = &settings,
		.record_only = uploads_count(job->store, record, settings.upload_to) >= settings.upload_repeats,
	};
	if (job_size_class(job) == SIZE_SMALL)
		send_upload(&upload);
	else
		thread_run_idle(send_upload, &upload);

	AUTO_FREE char *failure = upload.failure;
	AUTO_FREE char *address = upload_address(record, &settings, upload.record_only);
	struct task task = ended(&record->upload, settings.upload_retry_usec, failure);
	if (!failure) {
		task.address = address;
		task.record_only = upload.record_only;
		if (!upload.record_only)
			uploads_add(job->store, record, settings.upload_to);
		log_line(LOG_INFO, "%s was uploaded to %s.", record->id, address);
	}
	return step_save(job, task);
}

const struct step step_upload = {
	.name = "upload",
	.width = 1,
	.task_offset = offsetof(struct record, upload),
	.size_class = upload_size_class,
	.due = upload_due,
	.run = upload_step_run,
};

static uint64_t sentry_due(const struct job *job)
{
	if (!job->config->settings.sentry_dsn || job->record->sentry.state == TASK_NEW)
		return NEVER;
	return delivery_due(job->record, &job->record->sentry, WHEN_TRACED);
}

static int send_event(const struct job *job, struct sentry_limits *limits, struct task task)
{
	const struct record *record = job->record;
	const struct settings *settings = &job->config->settings;
	int r = step_save(job, pending(&task, settings->upload_retry_usec));
	if (r < 0)
		return r;

	AUTO_FREE char *envelope = sentry_envelope(record, sentry_thinned_count(limits, record));
	struct sentry_answer answer = sentry_post(settings->sentry_dsn, envelope);
	AUTO_FREE char *failure = answer.failure, *id = sentry_event_id(record);
	sentry_note_answer(limits, record, answer);
	sentry_limits_save(limits);

	task = ended(&task, settings->upload_retry_usec, failure);
	if (!failure) {
		task.address = id;
		return step_save(job, task);
	}
	if (answer.wait_usec > 0)
		task.next_usec = sentry_blocked_until(limits);
	log_line(LOG_WARNING, "The event of %s was not sent to Sentry, and will be tried again. %s", record->id,
	         failure);
	return step_save(job, task);
}

static int sentry_step_run(struct job *job)
{
	AUTO(sentry_limits_close) struct sentry_limits limits;
	int r = sentry_limits_open(&limits, job->store);
	if (r < 0)
		return r;

	/* Each crash is admitted once, and has a number of attempts from then on. */
	struct task task = job->record->sentry;
	uint64_t send_usec = DUE_NOW;
	if (task.attempts == UNKNOWN) {
		task.attempts = 0;
		send_usec = sentry_admit(&limits, job->record, rule_settings(job->config, job->record).interval_usec);
		r = sentry_limits_save(&limits);
	}
	if (r < 0)
		return r;

	task.next_usec = MAX(send_usec, sentry_blocked_until(&limits));
	if (task.next_usec <= clock_realtime())
		return send_event(job, &limits, task);
	if (send_usec == NEVER) {
		task.state = TASK_DONE;
		task.thinned = true;
	}
	return step_save(job, task);
}

const struct step step_sentry = {
	.name = "sentry",
	.width = 1,
	.task_offset = offsetof(struct record, sentry),
	.due = sentry_due,
	.run = sentry_step_run,
};
