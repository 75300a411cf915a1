/* What a handler left undone: a capture that died, or a crash that it could not count. */
#include "archive/corefile.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/steps.h"
#include "process/process.h"
#include "report/entries.h"
#include "retention/sweep.h"
#include "store/counters.h"

static uint64_t settle_due(const struct job *job)
{
	if (record_outcome(job->record) != OUTCOME_CAPTURING)
		return NEVER;
	AUTO(lock_release) struct lock busy = { 0 };
	return lock_take(&busy, job->store, LOCK_BUSY, record_id(job->record), 0) == -EAGAIN ? clock_realtime() + SEC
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
	bool is_whole =
		adopt_core(job->store, edit.record, ".core") || adopt_core(job->store, edit.record, ".core.zst");
	if (!is_whole)
		record_set_outcome(
			edit.record, OUTCOME_FAILED,
			same_boot ? "The handler died during the capture, and the unfinished core was deleted; look "
				    "for an OOM kill in the kernel's log."
				  : "The machine went down during the capture, and the unfinished files were deleted.");

	/* Stacks are synced only after the hold. Past a power loss they may be zeros of the right length. */
	AUTO_CLOSE int stacks_fd = open_regular(job->store->crashes_fd, stacks, O_RDONLY);
	if (stacks_fd >= 0 && (same_boot || is_whole) && file_sync(stacks_fd) >= 0)
		object_set_text(edit.record, "stacks", stacks);

	/* On a full disk, the record can be saved only once these are gone. */
	sweep_unfinished(job->store, id);
	counters_add(job->store, edit.record);
	r = edit_save(&edit);
	if (r >= 0)
		entry_outcome(job->store, edit.record);
	return r;
}

const struct step step_settle = { "settle", 2, settle_due, settle_run };

static uint64_t count_due(const struct job *job)
{
	return object_flag(job->record, "uncounted") ? 0 : NEVER;
}

static int count_run(struct job *job)
{
	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, job->store, record_id(job->record));
	if (r < 0)
		return r;
	counters_add(job->store, edit.record);
	return object_flag(edit.record, "uncounted") ? -EAGAIN : edit_save(&edit);
}

const struct step step_count = { "count", 1, count_due, count_run };
