/* Hooks and uploads. Unlike the other steps they are never given up, but tried again after growing delays. */
#include "base/clock.h"
#include "base/log.h"
#include "daemon/steps.h"
#include "policy/rules.h"
#include "report/hook.h"
#include "report/upload.h"

#define LONGEST_DELAY_USEC (6 * HOUR)

static uint64_t delivery_due(const struct record *record, const struct task *task)
{
	if (record->outcome == OUTCOME_CAPTURING || task_is_open(record, &record->steps.announce))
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

static uint64_t hook_due(const struct job *job)
{
	const struct task *hook = record_find_hook(job->record, job->hook);
	if (!hook)
		return NEVER;
	return delivery_due(job->record, hook);
}

static struct task *hook_task(const struct job *job, struct record *record)
{
	return record_add_hook(record, job->hook);
}

static int hook_step_run(struct job *job)
{
	struct settings settings =
		config_settings(job->config, config_find_section(job->config, SCOPE_HOOK, job->hook));
	const struct task *before = hook_task(job, job->record);
	int r = step_save(&step_hook, job, pending(before, settings.retry_usec));
	if (r < 0)
		return r;

	AUTO_FREE char *failure = hook_run(job->store, job->record, job->hook, &settings);
	return step_save(&step_hook, job, ended(before, settings.retry_usec, failure));
}

const struct step step_hook = { .name = "hook", .width = 4, .due = hook_due, .run = hook_step_run, .task = hook_task };

static uint64_t upload_due(const struct job *job)
{
	struct settings settings = rule_settings(job->config, job->record);
	if (!crash_awaits_upload(job->record, &settings))
		return NEVER;
	return delivery_due(job->record, &job->record->upload);
}

static struct task *upload_task(const struct job *job, struct record *record)
{
	(void)job;
	return &record->upload;
}

static int upload_step_run(struct job *job)
{
	const struct record *record = job->record;
	struct settings settings = rule_settings(job->config, record);
	int r = step_save(&step_upload, job, pending(&record->upload, settings.upload_retry_usec));
	if (r < 0)
		return r;

	AUTO_FREE char *failure = upload_run(record, &settings, job->config->path);
	AUTO_FREE char *address = upload_address(record, &settings);
	struct task task = ended(&record->upload, settings.upload_retry_usec, failure);
	if (!failure) {
		task.address = address;
		log_line(LOG_INFO, "%s was uploaded to %s.", record->id, address);
	}
	return step_save(&step_upload, job, task);
}

const struct step step_upload = {
	.name = "upload",
	.width = 1,
	.due = upload_due,
	.run = upload_step_run,
	.task = upload_task,
};
