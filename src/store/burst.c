/* Burst: a file for each program of each user, which holds its interval and a count. */
#include "store/burst.h"

#include "base/io.h"
#include "base/text.h"

struct window {
	uint64_t start_usec, end_usec, count;
};

static struct window window_read(int fd)
{
	struct window window;
	return pread_exact(fd, &window, sizeof(window), 0) < 0 ? (struct window){ 0 } : window;
}

bool burst_count(const struct store *store, const json_t *record, const struct settings *settings, uint64_t now_usec,
                 enum burst_action action)
{
	const char *program = record_program(record);
	if (settings->burst == 0 || settings->burst == UNLIMITED || !*program)
		return settings->burst > 0;

	/* With the user in the name, one user's crash loop in python3 spends nobody else's cores. */
	AUTO_FREE char *name = text_format("%" PRIu64 "-%016" PRIx64, object_number(record, "uid", 0),
	                                   hash_bytes(HASH_START, program, strlen(program)));
	AUTO(lock_release) struct lock lock = { 0 };
	lock_take(&lock, store, LOCK_BURST, name, 100 * MSEC);
	AUTO_CLOSE int dir_fd = store_open_folder(store, "burst");
	AUTO_CLOSE int fd = open_regular(dir_fd, name, action == BURST_PEEK ? O_RDONLY : O_RDWR | O_CREAT);

	/* The time was read before the lock was had, so a window may start a little after it. */
	struct window window = window_read(fd);
	if (now_usec + MINUTE < window.start_usec ||
	    sub_or_zero(now_usec, window.start_usec) >= settings->interval_usec || window.count == 0)
		window = (struct window){ now_usec, add_or_max(now_usec, settings->interval_usec), 0 };

	bool allowed = window.count < settings->burst;
	if (action == BURST_TAKE ? allowed : action == BURST_RETURN && window.count > 0) {
		window.count += action;
		pwrite_all(fd, &window, sizeof(window), 0);
	}
	return allowed;
}

void burst_sweep(const struct store *store, uint64_t now_usec)
{
	AUTO_CLOSE int dir_fd = store_open_folder(store, "burst");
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
