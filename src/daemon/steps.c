/* The state of the steps, in a record. */
#include "daemon/steps.h"

#include "base/log.h"

#define MAX_MEDIUM_BYTES (512 * MIB)

enum size_class job_size_class(const struct job *job)
{
	uint64_t bytes = known_or(job->record->disk_bytes, 0);
	if (bytes <= SMALL_CORE_BYTES)
		return SIZE_SMALL;
	if (bytes <= MAX_MEDIUM_BYTES)
		return SIZE_MEDIUM;
	return SIZE_LARGE;
}

struct task *job_task(const struct job *job, struct record *record)
{
	if (job->step == &step_hook)
		return record_add_hook(record, job->hook);
	return (struct task *)((char *)record + job->step->task_offset);
}

int step_save(const struct job *job, struct task task)
{
	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, job->store, job->record->id);
	if (r < 0)
		return r;

	struct task *stored = job_task(job, edit.record), old = *stored;
	*stored = task;
	stored->unknown = old.unknown;
	stored->name = old.name;
	stored->error = text_copy_or_null(task.error);
	stored->address = text_copy_or_null(task.address);
	free(old.error);
	free(old.address);
	return edit_save(&edit);
}

int step_begin(const struct job *job)
{
	struct task task = *job_task(job, job->record);
	if (job->is_first_try && task.state == TASK_NEW)
		return 0;
	task.state = TASK_PENDING;
	task.attempts = known_or(task.attempts, 0) + 1;
	if (task.attempts <= STEP_MAX_ATTEMPTS)
		return step_save(job, task);

	step_end(job, NULL, "it was interrupted each time", true);
	return -ECANCELED;
}

void step_take_back_attempt(const struct job *job, const char *id)
{
	AUTO(edit_end) struct edit edit;
	if (edit_begin(&edit, job->store, id) < 0)
		return;
	struct task *task = job_task(job, edit.record);
	if (task->state != TASK_PENDING || known_or(task->attempts, 0) == 0)
		return;
	task->attempts--;
	edit_save(&edit);
}

void step_note_end(const struct job *job, struct record *record, const char *file, const char *failure, bool is_final)
{
	struct task *task = job_task(job, record);
	task->attempts = MIN(known_or(job_task(job, job->record)->attempts, 0) + 1, (uint64_t)STEP_MAX_ATTEMPTS);
	text_replace(&task->error, failure);

	AUTO_FREE char *path = crash_file_path(job->store, file ?: record->id);
	const char *name = job->step->name;
	if (!failure) {
		task->state = TASK_DONE;
	} else if (is_final || task->attempts == STEP_MAX_ATTEMPTS) {
		task->state = TASK_FAILED;
		log_line(LOG_WARNING, "The %s step failed for %s, and is given up: %s.", name, path, failure);
	} else {
		task->state = TASK_PENDING;
		log_line(LOG_WARNING, "The %s step failed for %s, and will be tried again: %s.", name, path, failure);
	}
}

int step_end(const struct job *job, const char *file, const char *failure, bool is_final)
{
	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, job->store, job->record->id);
	if (r < 0)
		return r;
	step_note_end(job, edit.record, file, failure, is_final);
	return edit_save(&edit);
}
