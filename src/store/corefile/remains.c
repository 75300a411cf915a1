/* Judges the files of a capture that died. */
#include "store/corefile/remains.h"

#include "base/clock.h"
#include "base/io.h"
#include "crash/run_folder.h"
#include "store/corefile/corefile.h"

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
	for (enum crash_file file = FILE_STACKS; file <= FILE_COMPRESSED_STACKS; file++) {
		AUTO_FREE char *name = crash_file_name(record->id, file);
		AUTO_CLOSE int fd = open_regular(store->crashes_fd, name, O_RDONLY);
		if (fd >= 0 && file_sync(fd) >= 0)
			text_replace(&record->stacks, name);
	}
}

/* A record that is blank tells nothing of its boot but by its time. */
static bool is_of_this_boot(const struct record *record)
{
	AUTO_FREE char *boot_id = current_boot_id();
	if (record->boot_id)
		return streq(record->boot_id, boot_id);
	return record_time(record) + SEC + clock_read(CLOCK_BOOTTIME) >= clock_realtime();
}

void take_remains(const struct store *store, struct record *record)
{
	if (take_whole_core(store, record, FILE_CORE) || take_whole_core(store, record, FILE_COMPRESSED_CORE)) {
		take_stacks(store, record);
		return;
	}

	/* Stacks are synced only after the core. If the filesystem has lost its cache, they may be zeros. */
	AUTO_FREE char *reason = capture_find_failure(record->received_usec);
	if (!reason && !is_of_this_boot(record)) {
		reason = text_copy("The machine went down during the capture, and the unfinished files were deleted.");
	} else if (!reason && !record->boot_id) {
		reason = text_copy(
			"The store's filesystem lost what the capture had written; look in the kernel's log.");
	} else if (!reason) {
		take_stacks(store, record);
		reason = text_copy(
			"The storer died during the capture, and the unfinished core was deleted; look for an OOM "
			"kill in the kernel's log.");
	}
	record_set_outcome(record, OUTCOME_FAILED, reason);
}
