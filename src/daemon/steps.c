/* The steps' state in a record, and the three short steps: settle, compress and announce. */
#include "daemon/steps.h"

#include "archive/compress.h"
#include "archive/corefile.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "process/cgroup.h"
#include "process/process.h"
#include "report/entries.h"
#include "store/counters.h"
#include "store/space.h"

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
		return step_note(
			job, "steps", name,
			json_pack("{s:s,s:I}", "state", "pending", "attempts", (json_int_t)attempts + 1));
	step_end(job, name, record_id(job->record), "it was interrupted each time", true);
	return -ECANCELED;
}

int step_end(const struct job *job, const char *name, const char *file, const char *failure, bool is_final)
{
	is_final |=
		object_number(step_state(job->record, "steps", name), "attempts", 0) + 1 >= STEP_MAX_ATTEMPTS;
	if (failure)
		log_line(LOG_WARNING, "The %s step failed for %s/crashes/%s, and %s: %s.", name,
		         job->store->path, file, is_final ? "is given up" : "will be tried again", failure);

	json_t *fields = json_pack("{s:s}", "state", !failure ? "done" : is_final ? "failed" : "pending");
	object_set_text(fields, "error", failure);
	return step_note(job, "steps", name, fields);
}

static uint64_t settle_due(const struct job *job)
{
	if (record_outcome(job->record) != OUTCOME_CAPTURING)
		return NEVER;
	AUTO(lock_release) struct lock busy = { 0 };
	return lock_take(&busy, job->store, LOCK_BUSY, record_id(job->record), 0) == -EAGAIN
	               ? clock_realtime() + SEC
	               : 0;
}

/* A core has its final name only once it is whole on disk, so one of the right size is complete. */
static bool adopt_core(const struct store *store, json_t *record, const char *suffix)
{
	AUTO_FREE char *name = text_format("%s%s", record_id(record), suffix);
	AUTO_CLOSE int fd = open_regular(store->crashes_fd, name, O_RDONLY);
	AUTO(corefile_close) struct corefile file = COREFILE_NONE;
	if (fd < 0 || corefile_open(&file, fd, text_ends_with(name, ".zst")) < 0 ||
	    file.size_bytes != object_number(record, "core_bytes", UNKNOWN))
		return false;

	object_set_text(record, "core", name);
	object_set_number(record, "disk_bytes", file_disk_bytes(fd, ""));
	record_set_outcome(record, OUTCOME_COMPLETE, NULL);
	return true;
}

static int settle_run(struct job *job)
{
	AUTO(lock_release) struct lock busy = { 0 };
	AUTO(edit_end) struct edit edit = { 0 };
	const char *id = record_id(job->record);
	int r = lock_take(&busy, job->store, LOCK_BUSY, id, 0) ?: edit_begin(&edit, job->store, id);
	if (r < 0 || record_outcome(edit.record) != OUTCOME_CAPTURING)
		return r;

	AUTO_FREE char *boot_id = current_boot_id(), *stacks = text_format("%s.stacks", id);
	bool same_boot = object_is(edit.record, "boot_id", boot_id ?: "");
	bool is_whole = adopt_core(job->store, edit.record, ".core") ||
	                adopt_core(job->store, edit.record, ".core.zst");
	if (!is_whole)
		record_set_outcome(edit.record, OUTCOME_FAILED,
		                   same_boot ? "The handler died during the capture, and the unfinished core "
		                               "was deleted; look for an OOM kill in the kernel's log."
		                             : "The machine went down during the capture, and the unfinished "
		                               "files were deleted.");

	/* Stacks are synced only after the hold. Past a power loss they may be zeros of the right length. */
	AUTO_CLOSE int stacks_fd = open_regular(job->store->crashes_fd, stacks, O_RDONLY);
	if (stacks_fd >= 0 && (same_boot || is_whole) && file_sync(stacks_fd) >= 0)
		object_set_text(edit.record, "stacks", stacks);

	/* On a full disk, the record can be saved only once this is gone. */
	AUTO_FREE char *partial = text_format("%s.core.partial", id);
	unlinkat(job->store->crashes_fd, partial, 0);
	counters_add(job->store, edit.record);
	r = edit_save(&edit);
	if (r >= 0)
		entry_outcome(job->store, edit.record);
	return r;
}

const struct step step_settle = { "settle", 2, settle_due, settle_run };

static bool wants_compression(const struct job *job)
{
	return step_is_open(job->record, "compress") &&
	       text_ends_with(record_file(job->record, "core") ?: "", ".core") &&
	       record_outcome(job->record) != OUTCOME_FAILED &&
	       config_settings_for(job->config, job->record).compress;
}

static uint64_t room_bytes(const struct store *store)
{
	struct space space = { 0 };
	space_measure(store, &space);
	return space.room_bytes;
}

static uint64_t compress_due(const struct job *job)
{
	if (step_trace.due(job) != NEVER || !wants_compression(job))
		return NEVER;
	/* After a lack of room, it waits for more. */
	uint64_t needed = object_number(step_state(job->record, "steps", "compress"), "awaits_room_bytes", 0);
	return needed == 0 || room_bytes(job->store) >= needed ? 0 : clock_realtime() + MINUTE;
}

static int compress_run(struct job *job)
{
	AUTO(lock_release) struct lock busy = { 0 };
	int r = lock_take(&busy, job->store, LOCK_BUSY, record_id(job->record), LOCK_PATIENCE_USEC)
	                ?: step_begin(job, "compress");
	if (r < 0)
		return r;

	r = compress_core(job->store, job->record, job->config->settings.chunk_bytes);
	if (r != -ENOSPC && r != -EDQUOT)
		return step_end(job, "compress", object_text(job->record, "core"),
		                r < 0 ? corefile_strerror(r) : NULL, r == -ENOENT);

	/* That is no failure of the step's, so it is not counted. */
	uint64_t room = room_bytes(job->store),
		 attempts = object_number(step_state(job->record, "steps", "compress"), "attempts", 0);
	json_t *fields =
		json_pack("{s:s,s:I}", "error", "there is no room above KeepFree for the compressed copy",
	                  "attempts", (json_int_t)attempts);
	object_set_number(fields, "awaits_room_bytes", MIN(INT64_MAX, add_or_max(room, room / 4 + MIB)));
	log_line(LOG_NOTICE, "%s stays uncompressed until there is more room above KeepFree.",
	         record_id(job->record));
	return step_note(job, "steps", "compress", fields);
}

const struct step step_compress = { "compress", 1, compress_due, compress_run };

/* The entry should give the core's final name, but it waits for one try at compressing, not for three. */
static uint64_t announce_due(const struct job *job)
{
	bool awaits_name = wants_compression(job) &&
	                   !*object_text(step_state(job->record, "steps", "compress"), "error");
	return step_is_open(job->record, "announce") && step_trace.due(job) == NEVER && !awaits_name ? 0
	                                                                                             : NEVER;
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
		if (hook->scope == SCOPE_HOOK && section_matches(hook, job->record) &&
		    !record_is_selftest(job->record))
			object_set_text(object_child(object_child(patch, "hooks"), hook->name), "state",
			                "pending");
	return json_object_size(patch) > 0 ? record_patch(job->store, record_id(job->record), patch) : 0;
}

static int announce_run(struct job *job)
{
	int r = choose_hooks(job) ?: step_begin(job, "announce");
	if (r < 0)
		return r;
	r = entry_coredump(job->store, job->record);
	return step_end(job, "announce", record_id(job->record),
	                r == -EAGAIN ? "journald is not reading" : NULL, false);
}

const struct step step_announce = { "announce", 2, announce_due, announce_run };
