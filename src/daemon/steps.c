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

int step_save(const struct step *step, const struct job *job, struct task task)
{
	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, job->store, job->record->id);
	if (r < 0)
		return r;

	struct task *stored = step->task(job, edit.record);
	stored->state = task.state;
	stored->attempts = task.attempts;
	stored->next_usec = task.next_usec;
	stored->done_usec = task.done_usec;
	stored->record_only = task.record_only;
	stored->thinned = task.thinned;
	stored->awaits_room_bytes = task.awaits_room_bytes;
	text_replace(&stored->error, task.error);
	text_replace(&stored->address, task.address);
	return edit_save(&edit);
}

int step_begin(const struct step *step, const struct job *job)
{
	struct task task = *step->task(job, job->record);
	task.state = TASK_PENDING;
	task.attempts = known_or(task.attempts, 0) + 1;
	if (task.attempts <= STEP_MAX_ATTEMPTS)
		return step_save(step, job, task);

	step_end(step, job, job->record->id, "it was interrupted each time", true);
	return -ECANCELED;
}

void step_take_back_attempt(const struct step *step, const struct job *job, const char *id)
{
	AUTO(edit_end) struct edit edit = { 0 };
	if (!step->task || edit_begin(&edit, job->store, id) < 0)
		return;
	struct task *task = step->task(job, edit.record);
	if (task->state != TASK_PENDING || known_or(task->attempts, 0) == 0)
		return;
	task->attempts--;
	edit_save(&edit);
}

int step_end(const struct step *step, const struct job *job, const char *file, const char *failure, bool is_final)
{
	struct task task = *step->task(job, job->record);
	task.attempts = MIN(known_or(task.attempts, 0) + 1, (uint64_t)STEP_MAX_ATTEMPTS);
	task.error = (char *)failure;

	AUTO_FREE char *path = crash_file_path(job->store, file ?: job->record->id);
	if (!failure) {
		task.state = TASK_DONE;
	} else if (is_final || task.attempts == STEP_MAX_ATTEMPTS) {
		task.state = TASK_FAILED;
		log_line(LOG_WARNING, "The %s step failed for %s, and is given up: %s.", step->name, path, failure);
	} else {
		task.state = TASK_PENDING;
		log_line(LOG_WARNING, "The %s step failed for %s, and will be tried again: %s.", step->name, path,
		         failure);
	}
	return step_save(step, job, task);
}
