/* Judges the files of a capture that died. */
#include "store/corefile/remains.h"

#include "base/io.h"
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
	AUTO_FREE char *name = crash_file_name(record->id, FILE_STACKS);
	AUTO_CLOSE int fd = open_regular(store->crashes_fd, name, O_RDONLY);
	if (fd >= 0 && file_sync(fd) >= 0)
		text_replace(&record->stacks, name);
}

void take_remains(const struct store *store, struct record *record)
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
