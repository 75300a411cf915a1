/* Posts an envelope, through the courier. */
#include "daemon/notify/sentry.h"

#include "base/clock.h"
#include "base/io.h"
#include "boundary/reader.h"
#include "config/dsn.h"
#include "store/bug_files.h"

#define MAX_ERROR_BYTES 200
#define TOO_MANY_REQUESTS 429
/* The protocol's own default. */
#define DEFAULT_WAIT_USEC MINUTE
#define LONGEST_WAIT_USEC DAY

struct sentry_answer sentry_post(const char *dsn_text, const char *envelope)
{
	AUTO(dsn_free) struct dsn dsn;
	dsn_parse(dsn_text, &dsn);
	AUTO_FREE char *bytes = NULL;
	size_t length;
	FILE *out = must(open_memstream(&bytes, &length));
	fprintf(out, "%s%c%s%c%s%c", dsn.address, 0, dsn.key, 0, envelope, 0);
	fclose(out);

	AUTO(reader_close) struct reader courier = COURIER_NEW(READER_PATIENCE_USEC);
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	struct request request = { .job = ASK_POST_ENVELOPE,
		                   .bytes = { .bytes = bytes, .length = length },
		                   .max_reply_bytes = MAX_ERROR_BYTES };
	int r = reader_ask(&courier, &request, &reply);
	if (r < 0) {
		const char *cause = courier.failure ?: is_empty(reply.bytes) ? strerror(-r) : reply.bytes;
		return (struct sentry_answer){ .failure = text_format("%s was not reached: %s.", dsn.host, cause) };
	}

	struct sentry_answer answer = { .status = reply.header.numbers[0],
		                        .wait_usec = MIN(reply.header.numbers[1], LONGEST_WAIT_USEC / SEC) * SEC };
	if (answer.status == TOO_MANY_REQUESTS && answer.wait_usec == 0)
		answer.wait_usec = DEFAULT_WAIT_USEC;
	if (answer.status / 100 != 2)
		answer.failure = text_format("%s answered with status %" PRIu64 ".", dsn.host, answer.status);
	return answer;
}

/*
 * The file is { "blocked_until_usec": n, "bugs": { HASH: { "end_usec", "sent", "thinned", "last" } } }. A bug's window
 * counts its events. The first crash past the limit becomes the window's "last": it waits for the end, and then takes
 * the count of those that followed it.
 */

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
