/* Burst: a file for each program of each service and user, which holds its interval and a count. */
#include "retention/burst.h"

#include "base/clock.h"
#include "base/io.h"

struct window {
	uint64_t start_usec, end_usec, count;
};

static struct window window_read(int fd)
{
	struct window window;
	if (pread_exact(fd, &window, sizeof(window), 0) < 0)
		return (struct window){ 0 };
	return window;
}

/* Adds change, which is 1, 0 or -1, unless that would pass Burst or 0. Says whether there was room before. */
static bool count(const struct store *store, const struct record *record, const struct settings *settings, int change)
{
	if (settings->burst == 0 || settings->burst == UNLIMITED || !*record_program(record))
		return settings->burst > 0;

	/* A process chooses its names, but not its user, so it cannot spend another user's cores. */
	AUTO_FREE char *service = record_service(record);
	AUTO_FREE char *key = text_format("%s\n%s\n%s", service, record_program(record), settings->burst_rule ?: "");
	AUTO_FREE char *name = burst_file_name(known_or(record->uid, 0), hash_text(key));
	AUTO(lock_release) struct lock lock = { 0 };
	lock_take(&lock, store, LOCK_BURST, name, 100 * MSEC);
	AUTO_CLOSE int dir_fd = store_open_folder(store, BURST_FOLDER);
	AUTO_CLOSE int fd = open_regular(dir_fd, name, change == 0 ? O_RDONLY : O_RDWR | O_CREAT);

	/* A window that starts well in the future is from before the clock was set back. */
	uint64_t now_usec = clock_realtime();
	struct window window = window_read(fd);
	if (window.count == 0 || window.start_usec > now_usec + MINUTE ||
	    sub_or_zero(now_usec, window.start_usec) >= settings->interval_usec)
		window = (struct window){ .start_usec = now_usec,
			                  .end_usec = add_or_max(now_usec, settings->interval_usec) };

	bool has_room = window.count < settings->burst;
	if ((change > 0 && has_room) || (change < 0 && window.count > 0)) {
		window.count += change;
		pwrite_all(fd, &window, sizeof(window), 0);
	}
	return has_room;
}

bool burst_has_room(const struct store *store, const struct record *record, const struct settings *settings)
{
	return count(store, record, settings, 0);
}

bool burst_take(const struct store *store, const struct record *record, const struct settings *settings)
{
	return count(store, record, settings, 1);
}

void burst_give_back(const struct store *store, const struct record *record, const struct settings *settings)
{
	count(store, record, settings, -1);
}

void burst_remove_expired(const struct store *store, uint64_t now_usec)
{
	AUTO_CLOSE int dir_fd = store_open_folder(store, BURST_FOLDER);
	AUTO_DIR DIR *dir = dir_open(dir_fd, ".");
	for (const char *name; (name = dir_next(dir));) {
		AUTO(lock_release) struct lock lock = { 0 };
		if (lock_take(&lock, store, LOCK_BURST, name, 0) < 0)
			continue;
		AUTO_CLOSE int fd = open_regular(dir_fd, name, O_RDONLY);
		if (fd >= 0 && window_read(fd).end_usec <= now_usec)
			unlinkat(dir_fd, name, 0);
	}
}
