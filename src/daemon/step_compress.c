/* The compress step. */
#include "base/clock.h"
#include "base/log.h"
#include "crash/rules.h"
#include "daemon/steps.h"
#include "store/corefile/compress.h"
#include "store/corefile/corefile.h"
#include "store/space.h"

bool job_wants_compression(const struct job *job)
{
	struct settings settings = rule_settings(job->config, job->record);
	return crash_awaits_compression(job->record, &settings);
}

static uint64_t room_bytes(const struct store *store)
{
	struct space space = { 0 };
	space_measure(store, &space);
	return space.room_bytes;
}

static uint64_t compress_due(const struct job *job)
{
	if (!job_is_traced(job) || !job_wants_compression(job) || step_preview.due(job) != NEVER)
		return NEVER;
	uint64_t awaited_bytes = job->record->steps.compress.awaits_room_bytes;
	if (awaited_bytes != UNKNOWN && room_bytes(job->store) < awaited_bytes)
		return clock_realtime() + MINUTE;
	return DUE_NOW;
}

/* A lack of room is no failure of the step's, so the attempt is not counted. */
static int wait_for_room(const struct job *job)
{
	uint64_t room = room_bytes(job->store);
	struct task task = job->record->steps.compress;
	task.state = TASK_PENDING;
	task.attempts = known_or(task.attempts, 0);
	task.error = (char *)"there is no room above KeepFree for the compressed copy";
	task.awaits_room_bytes = MIN((uint64_t)INT64_MAX, add_or_max(room, room / 4 + MIB));
	log_line(LOG_NOTICE, "%s stays uncompressed until there is more room above KeepFree.", job->record->id);
	return step_save(job, task);
}

static int compress_run(struct job *job)
{
	AUTO(lock_release) struct lock busy = { 0 };
	int r = lock_take(&busy, job->store, LOCK_BUSY, job->record->id, LOCK_TIMEOUT_USEC);
	if (r >= 0)
		r = step_begin(job);
	if (r < 0)
		return r;

	r = compress_core(job->store, job->record, job->config->settings.chunk_bytes,
	                  job_size_class(job) != SIZE_SMALL);
	if (r == WRITE_AT_FLOOR || r == -ENOSPC || r == -EDQUOT)
		return wait_for_room(job);
	if (r != 0)
		return step_end(job, job->record->core, corefile_strerror(r), r == -ENOENT);
	step_announce_new_name(job);
	return step_end(job, NULL, NULL, false);
}

const struct step step_compress = {
	.name = "compress",
	.width = 1,
	.order = ORDER_LEADS,
	.task_offset = offsetof(struct record, steps.compress),
	.size_class = job_size_class,
	.due = compress_due,
	.run = compress_run,
};
