/* The state of the steps, in a record. */
#include "daemon/steps.h"

#include "base/log.h"

const json_t *step_state(const json_t *record, const char *group, const char *name)
{
	return json_object_get(group ? json_object_get(record, group) : record, name);
}

int step_note(const struct job *job, const char *group, const char *name, json_t *fields)
{
	AUTO_JSON json_t *patch = json_object();
	json_object_set_new(group ? object_child(patch, group) : patch, name, fields);
	return record_patch(job->store, record_id(job->record), patch);
}

bool step_is_open(const json_t *record, const char *name)
{
	const json_t *state = step_state(record, "steps", name);
	return record_outcome(record) != OUTCOME_CAPTURING && !object_is(state, "state", "done") &&
	       !object_is(state, "state", "failed");
}

int step_begin(const struct job *job, const char *name)
{
	uint64_t attempts = object_number(step_state(job->record, "steps", name), "attempts", 0);
	if (attempts < STEP_MAX_ATTEMPTS)
		return step_note(job, "steps", name,
		                 json_pack("{s:s,s:I}", "state", "pending", "attempts", (json_int_t)attempts + 1));
	step_end(job, name, record_id(job->record), "it was interrupted each time", true);
	return -ECANCELED;
}

int step_end(const struct job *job, const char *name, const char *file, const char *failure, bool is_final)
{
	is_final |= object_number(step_state(job->record, "steps", name), "attempts", 0) + 1 >= STEP_MAX_ATTEMPTS;
	if (failure)
		log_line(LOG_WARNING, "The %s step failed for %s/crashes/%s, and %s: %s.", name, job->store->path, file,
		         is_final ? "is given up" : "will be tried again", failure);

	json_t *fields = json_pack("{s:s}", "state", !failure ? "done" : is_final ? "failed" : "pending");
	object_set_text(fields, "error", failure);
	return step_note(job, "steps", name, fields);
}
