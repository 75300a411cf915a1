/* Hooks and uploads. Unlike the other steps they are never given up, but tried again after growing delays. */
#include "base/clock.h"
#include "base/log.h"
#include "daemon/steps.h"
#include "report/hook.h"
#include "report/upload.h"

#define LONGEST_DELAY_USEC (6 * HOUR)

static uint64_t delivery_due(const struct job *job, const json_t *state)
{
	if (step_is_open(job->record, "announce") || record_outcome(job->record) == OUTCOME_CAPTURING ||
	    object_is(state, "state", "done"))
		return NEVER;
	return object_number(state, "next_usec", 0);
}

/* The state for the attempt that is now made. failure is NULL while it runs. */
static json_t *pending(const json_t *state, uint64_t retry_usec, const char *failure)
{
	uint64_t attempts = object_number(state, "attempts", 0) + 1, delay_usec = retry_usec;
	for (uint64_t i = 1; i < attempts && delay_usec > 0 && delay_usec < LONGEST_DELAY_USEC; i++)
		delay_usec = MIN(delay_usec * 2, LONGEST_DELAY_USEC);

	json_t *fields = json_pack("{s:s,s:I}", "state", "pending", "attempts", (json_int_t)attempts);
	object_set_number(fields, "next_usec",
	                  delay_usec == 0 ? 0 : MIN(INT64_MAX, add_or_max(clock_realtime(), delay_usec)));
	if (failure)
		object_set_text(fields, "error", failure);
	return fields;
}

static json_t *done(void)
{
	return json_pack("{s:s,s:s,s:n,s:n}", "state", "done", "time", time_label(clock_realtime()).text, "error",
	                 "next_usec");
}

static uint64_t hook_due(const struct job *job)
{
	const json_t *state = step_state(job->record, "hooks", job->hook);
	return state ? delivery_due(job, state) : NEVER;
}

static int hook_step_run(struct job *job)
{
	struct settings settings =
		config_settings(job->config, config_find_section(job->config, SCOPE_HOOK, job->hook));
	const json_t *state = step_state(job->record, "hooks", job->hook);
	int r = step_note(job, "hooks", job->hook, pending(state, settings.retry_usec, NULL));
	if (r < 0)
		return r;

	AUTO_FREE char *failure = hook_run(job->store, job->record, job->hook, &settings);
	return step_note(job, "hooks", job->hook, failure ? pending(state, settings.retry_usec, failure) : done());
}

const struct step step_hook = { "hook", 4, hook_due, hook_step_run };

static uint64_t upload_due(const struct job *job)
{
	struct settings settings = config_settings_for(job->config, job->record);
	return record_awaits_upload(job->record, &settings) ? delivery_due(job, step_state(job->record, NULL, "upload"))
	                                                    : NEVER;
}

static int upload_step_run(struct job *job)
{
	struct settings settings = config_settings_for(job->config, job->record);
	const json_t *state = step_state(job->record, NULL, "upload");
	int r = step_note(job, NULL, "upload", pending(state, settings.upload_retry_usec, NULL));
	if (r < 0)
		return r;

	AUTO_FREE char *failure = upload_run(job->record, &settings, job->config->path);
	if (failure)
		return step_note(job, NULL, "upload", pending(state, settings.upload_retry_usec, failure));

	json_t *fields = done();
	object_give_text(fields, "address", upload_address(job->record, &settings));
	log_line(LOG_INFO, "%s was uploaded to %s.", record_id(job->record), object_text(fields, "address"));
	return step_note(job, NULL, "upload", fields);
}

const struct step step_upload = { "upload", 1, upload_due, upload_step_run };
