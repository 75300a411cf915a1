/* The files of records: a new one's ID, loading, saving and editing. */
#include "store/records.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "store/names.h"

/* 1 if the ID is now the caller's, 0 if another crash has it. */
static int try_id(const struct store *store, const char *id, struct lock *ret_busy)
{
	AUTO(lock_release) struct lock busy = { 0 };
	int r = lock_take(&busy, store, LOCK_BUSY, id, 0);
	if (r == -EAGAIN)
		return 0;
	if (r < 0)
		return r;

	AUTO_FREE char *name = crash_file_name(id, FILE_RECORD);
	if (faccessat(store->crashes_fd, name, F_OK, AT_SYMLINK_NOFOLLOW) >= 0)
		return 0;
	if (errno != ENOENT)
		return last_error();
	*ret_busy = TAKE(busy, (struct lock){ 0 });
	return 1;
}

int record_take_id(const struct store *store, struct record *record, struct lock *ret_busy)
{
	for (unsigned number = 1;; number++) {
		AUTO_FREE char *id = crash_id_make(record, number);
		int r = try_id(store, id, ret_busy);
		if (r < 0)
			return r;
		if (r > 0) {
			text_replace(&record->id, id);
			return 0;
		}
	}
}

/*
 * A first record is not synced while the process is held, so a power loss can leave it empty, or all zeros. That is a
 * capture that died, and its ID tells when, and whose. A record is synced before its core is named, so a blank one
 * beside a core was damaged in another way.
 */
static int load_blank(const struct store *store, const char *id, struct record **ret)
{
	if (crash_file_exists(store, id, FILE_CORE) || crash_file_exists(store, id, FILE_COMPRESSED_CORE))
		return -EBADMSG;

	struct record *record = crash_id_parse(id);
	if (!record)
		return -EBADMSG;
	*ret = record;
	return 0;
}

static int open_record(const struct store *store, const char *id)
{
	AUTO_FREE char *name = crash_file_name(id, FILE_RECORD);
	return open_regular(store->crashes_fd, name, O_RDONLY);
}

int record_load(const struct store *store, const char *id, enum record_part part, struct record **ret)
{
	if (!*id || strchr(id, '/'))
		return -ENOENT;
	AUTO_CLOSE int fd = open_record(store, id);
	if (fd < 0)
		return fd;

	AUTO_FREE char *text = NULL;
	ssize_t length = read_text(fd, RECORD_MAX_BYTES + 1, &text);
	if (length < 0)
		return length;
	if ((size_t)length > RECORD_MAX_BYTES)
		return -EFBIG;
	if (is_zero(text, length))
		return load_blank(store, id, ret);
	return record_parse(text, length, id, part, ret);
}

bool record_may_have_changed(const struct store *store, const char *id, uint64_t since_usec)
{
	AUTO_FREE char *name = crash_file_name(id, FILE_RECORD);
	struct stat file;
	if (fstatat(store->crashes_fd, name, &file, AT_SYMLINK_NOFOLLOW) < 0)
		return true;
	return file.st_ctim.tv_sec * SEC + file.st_ctim.tv_nsec / 1000 + FILE_TICK_USEC >= since_usec;
}

void record_log_failure(const struct store *store, const char *id, int error)
{
	const char *cause = strerror(-error);
	if (error == -EPROTONOSUPPORT)
		cause = "it is of a newer format; upgrade corecatch";
	else if (error == -EBADMSG)
		cause = "it is damaged, and is left as it is";
	else if (error == -ELOOP || error == -EBADF)
		cause = "it is not a plain file";

	AUTO_FREE char *name = crash_file_name(id, FILE_RECORD), *path = crash_file_path(store, name);
	log_line(LOG_WARNING, "%s cannot be read: %s.", path, cause);
}

int record_save(const struct store *store, const struct record *record, enum durability durability)
{
	if (record->is_brief)
		return -EINVAL;
	AUTO_FREE char *text = record_format(record, RECORD_FOR_STORE);
	text_append(&text, "\n");
	if (strlen(text) > RECORD_MAX_BYTES)
		return -EFBIG;

	AUTO_FREE char *name = crash_file_name(record->id, FILE_RECORD);
	return store_replace_file(store, store->crashes_fd, name, text, record_allowed_user(record), durability);
}

int record_sync(const struct store *store, const char *id)
{
	AUTO_CLOSE int fd = open_record(store, id);
	if (fd < 0)
		return fd;
	return file_sync(fd);
}

int edit_begin(struct edit *edit, const struct store *store, const char *id)
{
	*edit = (struct edit){ .store = store };
	int r = lock_take(&edit->lock, store, LOCK_EDIT, id, LOCK_TIMEOUT_USEC);
	if (r < 0)
		return r;
	return record_load(store, id, RECORD_WHOLE, &edit->record);
}

int edit_save(struct edit *edit)
{
	return record_save(edit->store, edit->record, SAVE_DURABLY);
}

void edit_end(struct edit *edit)
{
	record_free(&edit->record);
	lock_release(&edit->lock);
}

/* Telling this machine's crashes from those of others. */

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
