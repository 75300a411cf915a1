/* What a handler left undone: a capture that died, or a crash that it could not count. */
#include "archive/corefile.h"
#include "base/clock.h"
#include "base/io.h"
#include "daemon/steps.h"
#include "report/entries.h"
#include "retention/orphans.h"
#include "store/counters.h"

static uint64_t recover_due(const struct job *job)
{
	if (job->record->outcome != OUTCOME_CAPTURING)
		return NEVER;
	AUTO(lock_release) struct lock busy = { 0 };
	if (lock_take(&busy, job->store, LOCK_BUSY, job->record->id, 0) == -EAGAIN)
		return clock_realtime() + SEC; /* its handler is still at work */
	return DUE_NOW;
}

/* A core has its final name only once it is whole on disk, so one of the right size is as its record says. */
static bool take_whole_core(const struct store *store, struct record *record, enum crash_file kind)
{
	AUTO_FREE char *name = crash_file_name(record->id, kind);
	AUTO_CLOSE int fd = open_regular(store->crashes_fd, name, O_RDONLY);
	AUTO(corefile_close) struct corefile file = COREFILE_NONE;
	if (fd < 0 || corefile_open(&file, fd, kind == FILE_COMPRESSED_CORE) < 0 ||
	    file.size_bytes != record->core_bytes)
		return false;

	text_replace(&record->core, name);
	record->disk_bytes = file_disk_bytes(fd, "");
	if (record->missing_bytes == UNKNOWN)
		record_set_outcome(record, OUTCOME_COMPLETE, NULL);
	else
		record_set_outcome(record, OUTCOME_TRUNCATED,
		                   "The core lacks some memory, and its handler died before it could say why.");
	return true;
}

static void take_stacks(const struct store *store, struct record *record)
{
	AUTO_FREE char *name = crash_file_name(record->id, FILE_STACKS);
	AUTO_CLOSE int fd = open_regular(store->crashes_fd, name, O_RDONLY);
	if (fd >= 0 && file_sync(fd) >= 0)
		text_replace(&record->stacks, name);
}

static void take_what_is_left(const struct store *store, struct record *record)
{
	AUTO_FREE char *boot_id = current_boot_id();
	if (take_whole_core(store, record, FILE_CORE) || take_whole_core(store, record, FILE_COMPRESSED_CORE)) {
		take_stacks(store, record);
	} else if (streq(record->boot_id, boot_id)) {
		take_stacks(store, record);
		record_set_outcome(
			record, OUTCOME_FAILED,
			"The handler died during the capture, and the unfinished core was deleted; look for an OOM "
			"kill in the kernel's log.");
	} else {
		/* Stacks are synced only after the hold. Past a power loss they may be zeros of the right length. */
		record_set_outcome(record, OUTCOME_FAILED,
		                   "The machine went down during the capture, and the unfinished files were deleted.");
	}
}

static int recover_run(struct job *job)
{
	const char *id = job->record->id;
	AUTO(lock_release) struct lock busy = { 0 };
	int r = lock_take(&busy, job->store, LOCK_BUSY, id, 0);
	if (r < 0)
		return r;
	AUTO(edit_end) struct edit edit;
	r = edit_begin(&edit, job->store, id);
	if (r < 0 || edit.record->outcome != OUTCOME_CAPTURING)
		return r;

	take_what_is_left(job->store, edit.record);
	/* On a full disk, the record can be saved only once these are gone. */
	orphans_remove_partial(job->store, id);
	counters_add(job->store, edit.record);
	r = edit_save(&edit);
	if (r >= 0)
		entry_outcome(job->store, edit.record);
	return r;
}

const struct step step_recover = { .name = "recover", .width = 2, .due = recover_due, .run = recover_run };

static uint64_t count_due(const struct job *job)
{
	if (!job->record->uncounted)
		return NEVER;
	return DUE_NOW;
}

static int count_run(struct job *job)
{
	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, job->store, job->record->id);
	if (r < 0)
		return r;
	counters_add(job->store, edit.record);
	if (edit.record->uncounted)
		return 0; /* it is still due */
	return edit_save(&edit);
}

const struct step step_count = { .name = "count", .width = 1, .due = count_due, .run = count_run };
