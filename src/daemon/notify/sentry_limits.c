/*
 * The file is { "blocked_until_usec": n, "bugs": { HASH: { "end_usec", "sent", "thinned", "last" } } }. A bug's window
 * counts its events. The first crash past the limit becomes the window's "last": it waits for the end, and then takes
 * the count of those that followed it.
 */
#include "daemon/notify/sentry.h"

#include "base/clock.h"
#include "base/io.h"
#include "store/bug_files.h"

#define LONGEST_WINDOW_USEC HOUR
#define MAX_WINDOWS 1000

int sentry_limits_open(struct sentry_limits *limits, const struct store *store)
{
	*limits = (struct sentry_limits){ .store = store };
	int r = lock_take(&limits->lock, store, LOCK_EDIT, SENTRY_FILE, LOCK_TIMEOUT_USEC);
	limits->state = store_read_state(store, SENTRY_FILE);
	return r;
}

int sentry_limits_save(const struct sentry_limits *limits)
{
	const char *key;
	json_t *windows = object_child(limits->state, "bugs"), *window;
	void *next;
	json_object_foreach_safe(windows, next, key, window) {
		bool is_over = object_number(window, "end_usec", 0) < clock_realtime() &&
		               object_number(window, "thinned", 0) == 0;
		if (is_over || json_object_size(windows) > MAX_WINDOWS)
			json_object_del(windows, key);
	}
	AUTO_FREE char *text = must(json_dumps(limits->state, JSON_COMPACT));
	return replace_file(limits->store->root_fd, SENTRY_FILE, text, 0600);
}

void sentry_limits_close(struct sentry_limits *limits)
{
	json_decref(limits->state);
	lock_release(&limits->lock);
}

static json_t *find_window(const struct sentry_limits *limits, const struct record *record)
{
	AUTO_FREE char *key = text_format("%016" PRIx64, bug_hash_of(record));
	return object_child(object_child(limits->state, "bugs"), key);
}

static void increase(json_t *window, const char *key)
{
	object_set_number(window, key, object_number(window, key, 0) + 1);
}

uint64_t sentry_admit(struct sentry_limits *limits, const struct record *record, uint64_t interval_usec)
{
	json_t *window = find_window(limits, record);
	uint64_t now_usec = clock_realtime(), end_usec = object_number(window, "end_usec", 0);
	/* An end that lies too far ahead is from before the clock was set back. */
	if (end_usec <= now_usec || end_usec > now_usec + LONGEST_WINDOW_USEC) {
		end_usec = now_usec + MIN(interval_usec, LONGEST_WINDOW_USEC);
		object_set_number(window, "end_usec", end_usec);
		json_object_del(window, "sent");
		json_object_del(window, "last");
	}

	if (object_number(window, "sent", 0) < SENTRY_EVENTS_OF_A_BUG || record->novelty != NOVELTY_REPEAT) {
		increase(window, "sent");
		return now_usec;
	}
	if (!json_object_get(window, "last")) {
		object_set_text(window, "last", record->id);
		return end_usec;
	}
	increase(window, "thinned");
	return UNLIMITED;
}

uint64_t sentry_thinned_count(const struct sentry_limits *limits, const struct record *record)
{
	return object_number(find_window(limits, record), "thinned", 0);
}

void sentry_note_answer(struct sentry_limits *limits, const struct record *record, struct sentry_answer answer)
{
	if (answer.wait_usec > 0)
		object_set_number(limits->state, "blocked_until_usec", clock_realtime() + answer.wait_usec);
	if (!answer.failure)
		json_object_del(find_window(limits, record), "thinned");
}

uint64_t sentry_blocked_until(const struct sentry_limits *limits)
{
	uint64_t usec = object_number(limits->state, "blocked_until_usec", 0);
	if (usec > clock_realtime() + DAY)
		return 0; /* the clock has been set back */
	return usec;
}
