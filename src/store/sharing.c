/* Telling this machine's crashes from those of others. */
#include "store/sharing.h"

#include "base/clock.h"
#include "store/names.h"

struct machine machine_now(void)
{
	struct machine machine = { .boottime_usec = clock_read(CLOCK_BOOTTIME), .realtime_usec = clock_realtime() };
	AUTO_FREE char *boot_id = current_boot_id();
	snprintf(machine.boot_id, sizeof(machine.boot_id), "%s", boot_id ?: "");
	gethostname(machine.hostname, sizeof(machine.hostname) - 1);
	return machine;
}

/* The name alone would not do: machines that were cloned may share it. */
bool machine_was_there(const struct machine *machine, const char *hostname, uint64_t realtime_usec)
{
	return streq(hostname, machine->hostname) &&
	       add_or_max(realtime_usec, machine->boottime_usec) <= machine->realtime_usec;
}

/* The machines' dates may differ. The filesystem has one clock, which is read by touching a file. */
static uint64_t filesystem_now_usec(const struct store *store)
{
	struct stat file;
	if (futimens(store->lock_fd, NULL) < 0 || fstat(store->lock_fd, &file) < 0)
		return clock_realtime();
	return file.st_mtime * SEC;
}

static bool was_written_lately(const struct store *store, const char *name, uint64_t now_usec)
{
	struct stat file;
	if (fstatat(store->crashes_fd, name, &file, AT_SYMLINK_NOFOLLOW) < 0)
		return false;
	uint64_t written_usec = file.st_mtime * SEC;
	return MAX(written_usec, now_usec) - MIN(written_usec, now_usec) < STILL_USEC;
}

bool crash_is_anothers(const struct store *store, const struct record *record)
{
	struct machine machine = machine_now();
	if (record_is_imported(record) || !record->boot_id || streq(record->boot_id, machine.boot_id) ||
	    machine_was_there(&machine, record->hostname, record->received_usec))
		return false;

	/* The work on an old crash, as after an upgrade, is for whoever comes first. */
	uint64_t now_usec = filesystem_now_usec(store);
	if (record->outcome != OUTCOME_CAPTURING && add_or_max(record_arrival(record, now_usec), DAY) < now_usec)
		return false;

	for (enum crash_file file = FILE_CORE; file <= FILE_RECORD; file++) {
		AUTO_FREE char *name = crash_file_name(record->id, file), *partial = partial_name(name);
		if (was_written_lately(store, name, now_usec) || was_written_lately(store, partial, now_usec))
			return true;
	}
	return false;
}
