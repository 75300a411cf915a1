/* The compress step. */
#include "archive/compress.h"
#include "archive/corefile.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "daemon/steps.h"
#include "store/space.h"

bool step_wants_compression(const struct job *job)
{
	return step_is_open(job->record, "compress") &&
	       text_ends_with(record_file(job->record, "core") ?: "", ".core") &&
	       record_outcome(job->record) != OUTCOME_FAILED && config_settings_for(job->config, job->record).compress;
}

static uint64_t room_bytes(const struct store *store)
{
	struct space space = { 0 };
	space_measure(store, &space);
	return space.room_bytes;
}

static uint64_t compress_due(const struct job *job)
{
	if (step_trace.due(job) != NEVER || !step_wants_compression(job))
		return NEVER;
	/* After a lack of room, it waits for more. */
	uint64_t needed = object_number(step_state(job->record, "steps", "compress"), "awaits_room_bytes", 0);
	return needed == 0 || room_bytes(job->store) >= needed ? 0 : clock_realtime() + MINUTE;
}

static int compress_run(struct job *job)
{
	AUTO(lock_release) struct lock busy = { 0 };
	int r = lock_take(&busy, job->store, LOCK_BUSY, record_id(job->record), LOCK_PATIENCE_USEC);
	if (r >= 0)
		r = step_begin(job, "compress");
	if (r < 0)
		return r;

	r = compress_core(job->store, job->record, job->config->settings.chunk_bytes);
	if (r != -ENOSPC && r != -EDQUOT)
		return step_end(job, "compress", object_text(job->record, "core"), r < 0 ? corefile_strerror(r) : NULL,
		                r == -ENOENT);

	/* That is no failure of the step's, so it is not counted. */
	uint64_t room = room_bytes(job->store),
		 attempts = object_number(step_state(job->record, "steps", "compress"), "attempts", 0);
	json_t *fields = json_pack("{s:s,s:I}", "error", "there is no room above KeepFree for the compressed copy",
	                           "attempts", (json_int_t)attempts);
	object_set_number(fields, "awaits_room_bytes", MIN(INT64_MAX, add_or_max(room, room / 4 + MIB)));
	log_line(LOG_NOTICE, "%s stays uncompressed until there is more room above KeepFree.", record_id(job->record));
	return step_note(job, "steps", "compress", fields);
}

const struct step step_compress = { "compress", 1, compress_due, compress_run };
