/* Burst: a file for each program of each service and user, which holds its interval and a count. */
#include "crash/burst.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/ledger.h"
#include "crash/run_folder.h"

#include <fcntl.h>

#define SPARES_FOR_EACH_CORE 2
/* With so many keys in one interval, no more spares are given. */
#define MAX_KEYS 128

struct window {
	uint64_t start_usec, end_usec, count, spare_count;
	uint64_t keys[MAX_KEYS]; /* 0 for a free place */
};

/* A program's window, under its lock. */
struct counter {
	int fd;
	struct window window;
};

static struct window window_read(int fd)
{
	struct window window = { 0 };
	if (pread_full(fd, &window, sizeof(window), 0) < 0)
		return (struct window){ 0 };
	return window;
}

static bool is_counted(const struct record *record, const struct settings *settings)
{
	return settings->burst != 0 && settings->burst != UNLIMITED && *record_program(record);
}

static void counter_open(struct counter *counter, const struct record *record, const struct settings *settings,
                         int flags)
{
	/* A process chooses its names, but not its user, so it cannot spend another user's cores. */
	AUTO_FREE char *service = record_service(record);
	AUTO_FREE char *key = text_format("%s\n%s\n%s", service, record_program(record), settings->burst_rule ?: "");
	AUTO_FREE char *name = text_format(RUN_BURST_FOLDER "/%" PRIu64 "-%016" PRIx64, known_or(record->uid, 0),
	                                   hash_bytes(run_store_key(settings), key, strlen(key)));
	counter->fd = run_file_open(name, flags, 0600);
	lock_byte(&(struct lock){ 0 }, &counter->fd, F_WRLCK, 0, 100 * MSEC);

	/* A window that starts well in the future is from before the clock was set back. */
	uint64_t now_usec = clock_realtime();
	struct window window = window_read(counter->fd);
	if (window.count == 0 || window.start_usec > now_usec + MINUTE ||
	    sub_or_zero(now_usec, window.start_usec) >= settings->interval_usec)
		window = (struct window){ .start_usec = now_usec,
			                  .end_usec = add_or_max(now_usec, settings->interval_usec) };
	counter->window = window;
}

static void counter_save(const struct counter *counter)
{
	pwrite_all(counter->fd, &counter->window, sizeof(counter->window), 0);
}

static void counter_close(struct counter *counter)
{
	fd_close(&counter->fd);
}

/* NULL if the window lacks it. */
static uint64_t *find_key(struct window *window, uint64_t key)
{
	FOREACH(place, window->keys)
		if (*place == key)
			return place;
	return NULL;
}

bool burst_has_room(const struct record *record, const struct settings *settings)
{
	if (!is_counted(record, settings))
		return settings->burst > 0;
	AUTO(counter_close) struct counter counter;
	counter_open(&counter, record, settings, O_RDONLY);
	return counter.window.count < settings->burst;
}

enum burst_share burst_take(const struct record *record, const struct settings *settings, uint64_t stack_key)
{
	if (!is_counted(record, settings))
		return settings->burst > 0 ? BURST_ORDINARY : BURST_SPENT;
	AUTO(counter_close) struct counter counter;
	counter_open(&counter, record, settings, O_RDWR | O_CREAT);

	struct window *window = &counter.window;
	uint64_t *free_place = find_key(window, 0);
	bool is_new = free_place && !find_key(window, stack_key);
	enum burst_share share = BURST_ORDINARY;
	if (window->count < settings->burst) {
		window->count++;
	} else if (is_new && window->spare_count / SPARES_FOR_EACH_CORE < settings->burst) {
		window->spare_count++;
		share = BURST_SPARE;
	} else {
		return BURST_SPENT;
	}
	if (is_new)
		*free_place = stack_key;
	counter_save(&counter);
	return share;
}

void burst_give_back(const struct record *record, const struct settings *settings, uint64_t stack_key)
{
	if (!is_counted(record, settings))
		return;
	AUTO(counter_close) struct counter counter;
	counter_open(&counter, record, settings, O_RDWR);

	uint64_t *count = &counter.window.count, *place = find_key(&counter.window, stack_key);
	if (record->past_burst)
		count = &counter.window.spare_count;
	*count = sub_or_zero(*count, 1);
	if (place)
		*place = 0;
	counter_save(&counter);
}

void burst_remove_expired(uint64_t now_usec)
{
	AUTO_DIR DIR *dir = dir_open(AT_FDCWD, RUN_FOLDER "/" RUN_BURST_FOLDER);
	for (const char *name; (name = dir_next(dir));) {
		AUTO_CLOSE int fd = open_regular(dirfd(dir), name, O_RDWR);
		/* One that has just been made is still empty. */
		if (lock_byte(&(struct lock){ 0 }, &fd, F_WRLCK, 0, 0) >= 0 &&
		    (window_read(fd).end_usec ?: UNLIMITED) <= now_usec)
			unlinkat(dirfd(dir), name, 0);
	}
}
