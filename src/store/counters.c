/* Totals of all crashes ever, in one small JSON file. */
#include "store/counters.h"

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

#define RECENT_IDS 512

const uint64_t counters_hold_bounds_usec[] = { 10 * MSEC, 30 * MSEC, 100 * MSEC, 300 * MSEC, SEC,
	                                       3 * SEC,   10 * SEC,  30 * SEC,   100 * SEC,  300 * SEC };

int counters_load(const struct store *store, json_t **ret)
{
	AUTO_CLOSE int fd = open_regular(store->root_fd, COUNTERS_FILE, O_RDONLY);
	if (fd == -ENOENT) {
		*ret = must(json_object());
		return 0;
	}
	if (fd < 0)
		return fd;
	return object_read(fd, RECORD_MAX_BYTES, ret);
}

static void increase(json_t *object, const char *key, uint64_t amount)
{
	object_set_number(object, key, object_number(object, key, 0) + amount);
}

/* False if it is there already. */
static bool remember(json_t *counters, const struct record *record)
{
	if (!json_is_array(json_object_get(counters, "recent")))
		json_object_set_new(counters, "recent", json_array());

	/* An ID alone may come again, once its crash has been removed. */
	AUTO_FREE char *mark = text_format("%s@%" PRIu64, record->id, known_or(record->received_usec, 0));
	json_t *recent = json_object_get(counters, "recent"), *entry;
	size_t i;
	json_array_foreach(recent, i, entry)
		if (streq(json_string_value(entry) ?: "", mark))
			return false;

	json_array_append_new(recent, json_string(mark));
	if (json_array_size(recent) > RECENT_IDS)
		json_array_remove(recent, 0);
	return true;
}

/* Whether a new name gets counts of its own. Root keeps its share even if all other users have used up theirs. */
static bool take_from_share(json_t *counters, const struct record *record, const char *kind, uint64_t share,
                            size_t total)
{
	AUTO_FREE char *uid = text_format("%" PRIu64, known_or(record->uid, 0));
	json_t *shares = object_child(counters, "shares");
	if (object_number(json_object_get(shares, uid), kind, 0) >= share ||
	    (total >= COUNTERS_MAX_SHARES * share && !streq(uid, "0")))
		return false;
	increase(object_child(shares, uid), kind, 1);
	return true;
}

/* Gives the label of the record's service, below that of its program. */
static char *find_service(json_t *counters, const char *program, const struct record *record)
{
	size_t known = 0;
	const char *name;
	json_t *programs = object_child(counters, "services"), *services;
	json_object_foreach(programs, name, services)
		known += json_object_size(services);

	services = object_child(programs, program);
	AUTO_FREE char *plain = record_service(record);
	char *service = text_escape(plain);
	if (!*service)
		text_replace(&service, "unknown");
	if (!json_object_get(services, service) &&
	    !take_from_share(counters, record, "services", COUNTERS_MAX_SERVICES, known))
		text_replace(&service, "other");
	object_child(services, service);
	return service;
}

static char *find_program(json_t *counters, const struct record *record)
{
	json_t *programs = object_child(counters, "crashes");
	char *program = text_escape(path_basename(record_executable(record)));
	if (!*record_executable(record))
		text_replace(&program, "unknown");
	if (!json_object_get(programs, program) &&
	    !take_from_share(counters, record, "programs", COUNTERS_MAX_PROGRAMS, json_object_size(programs)))
		text_replace(&program, "other");
	object_child(programs, program);
	return program;
}

static json_t *counts_of_service(json_t *counters, const char *part, const char *program, const char *service)
{
	return object_child(object_child(object_child(counters, part), program), service);
}

static void count_outcome(json_t *signals, const struct record *record)
{
	json_t *outcomes = object_child(signals, signal_label(record->signal).text);
	increase(outcomes, outcome_names[record->captured_as ?: record->outcome], 1);
}

static void count(json_t *counters, const struct record *record)
{
	AUTO_FREE char *program = find_program(counters, record), *service = find_service(counters, program, record);
	if (record->kind == KIND_OOM) {
		increase(object_child(object_child(counters, "oom_kills"), program), service, 1);
		return;
	}
	count_outcome(object_child(object_child(counters, "crashes"), program), record);
	count_outcome(counts_of_service(counters, "services", program, service), record);
	if (record->novelty != NOVELTY_UNKNOWN && record->kind == KIND_CRASH)
		increase(counts_of_service(counters, "novelties", program, service), novelty_names[record->novelty], 1);

	json_t *hold = object_child(counters, "hold");
	uint64_t hold_usec = record->hold_usec;
	if (hold_usec == UNKNOWN)
		return;
	increase(hold, "count", 1);
	increase(hold, "sum_usec", hold_usec);
	FOREACH(bound, counters_hold_bounds_usec) {
		AUTO_FREE char *key = text_format("%" PRIu64, *bound);
		increase(hold, key, hold_usec <= *bound);
	}
}

static int lock_and_load(const struct store *store, struct lock *lock, json_t **ret)
{
	int r = lock_take(lock, store, LOCK_COUNTERS, "", LOCK_TIMEOUT_USEC);
	if (r < 0)
		return r;
	return counters_load(store, ret);
}

static int save(const struct store *store, const json_t *counters)
{
	AUTO_FREE char *text = must(json_dumps(counters, JSON_COMPACT));
	return replace_file(store->root_fd, COUNTERS_FILE, text, 0644);
}

bool counters_count(json_t *counters, const struct record *record)
{
	if (record_is_selftest(record) || record_is_imported(record) || record->kind == KIND_SNAPSHOT ||
	    !remember(counters, record))
		return false;
	count(counters, record);
	return true;
}

int counters_add_all(const struct store *store, struct record *const *records, size_t record_count)
{
	AUTO(lock_release) struct lock lock = { 0 };
	AUTO_JSON json_t *counters = NULL;
	int r = lock_and_load(store, &lock, &counters);
	if (r < 0)
		return r;

	bool has_changed = false;
	FOREACH_N(record, records, record_count)
		if (counters_count(counters, *record))
			has_changed = true;
	if (!has_changed)
		return 0;
	return save(store, counters);
}

int counters_add_skipped_hooks(const struct store *store, const struct map *skipped)
{
	AUTO(lock_release) struct lock lock = { 0 };
	AUTO_JSON json_t *counters = NULL;
	int r = lock_and_load(store, &lock, &counters);
	if (r < 0)
		return r;

	FOREACH_ENTRY(hook, skipped)
	increase(object_child(counters, "skipped_hooks"), hook->key, hook->number);
	return save(store, counters);
}

int counters_add(const struct store *store, struct record *record)
{
	int r = counters_add_all(store, &record, 1);
	bool is_damaged = r == -EBADMSG || r == -EFBIG || r == -ELOOP || r == -EBADF;
	record->uncounted = r < 0 && !is_damaged;
	return r;
}
