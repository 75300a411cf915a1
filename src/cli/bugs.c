/* Crashes, grouped by the bug behind them. */
#include "cli/bugs.h"

#include "cli/describe.h"

void bugs_free(struct bugs *bugs)
{
	FOREACH_N(bug, bugs->items, bugs->count) {
		free(bug->last_key);
		free(bug->bundle);
		json_decref(bug->spread);
	}
	free(bugs->items);
	map_free(&bugs->places);
	map_free(&bugs->seen);
	map_free(&bugs->successors);
}

/* Crashes without a signature are grouped by service, program and signal, and by whether they will get one. */
static char *bug_key(const struct record *record)
{
	if (!is_empty(record->signature))
		return text_copy(record->signature);
	AUTO_FREE char *service = record_service(record);
	return text_format("%d %" PRIu64 " %" PRIx64 " %" PRIx64, awaits_trace(record), known_or(record->signal, 0),
	                   hash_text(service), hash_text(record_program(record)));
}

static void note_successor(struct bugs *bugs, const char *previous_signature, size_t index)
{
	if (map_add_new(&bugs->successors, previous_signature))
		map_find(&bugs->successors, previous_signature)->number = index;
	else if (map_find(&bugs->successors, previous_signature)->number != index)
		map_find(&bugs->successors, previous_signature)->number = UNKNOWN;
}

/* A crash whose clock was far ahead has no arrival, and says nothing of when its bug began. */
static void note_first(struct bug *bug, struct arrival arrival, uint64_t build, struct label build_name)
{
	if (bug->first.usec == 0 || (arrival.usec != 0 && arrival_compare(arrival, bug->first) <= 0)) {
		bug->first = arrival;
		bug->first_build = build;
		bug->first_build_name = build_name;
	}
}

static struct bug *find_bug(struct bugs *bugs, const struct record *record)
{
	AUTO_FREE char *key = bug_key(record);
	if (map_add_new(&bugs->places, key)) {
		bugs->places.last->number = bugs->count;
		*APPEND(bugs->items, bugs->count) = (struct bug){ 0 };
	}
	size_t index = map_find(&bugs->places, key)->number;
	if (record->previous_signature)
		note_successor(bugs, record->previous_signature, index);
	if (record->bare_signature)
		note_successor(bugs, record->bare_signature, index);
	return &bugs->items[index];
}

struct bug *bugs_note(struct bugs *bugs, const struct record *record)
{
	struct bug *bug = find_bug(bugs, record);
	note_first(bug, crash_arrival(record), record_build(record), build_label(record));
	return bug;
}

void bug_note_history(struct bug *bug, const struct history *history)
{
	if (history->first_usec != 0 && history->first_usec < bug->first.usec)
		note_first(bug, (struct arrival){ history->first_usec, history->first_usec }, history->first_build,
		           history->first_build_name);
}

/* If even the first upload was a repeat, the bug is older than the uploads. */
void bugs_note_in_fleet(struct bugs *bugs, const struct record *record, bool is_news)
{
	struct bug *bug = find_bug(bugs, record);
	struct arrival arrival = { record_time(record), crash_arrival(record).usec };
	if (bug->first_anywhere.usec != 0 && arrival_compare(arrival, bug->first_anywhere) >= 0)
		return;
	bug->first_anywhere = arrival;
	bug->is_new_to_fleet = is_news && record->novelty == NOVELTY_NEW;
}

struct bug *bugs_add(struct bugs *bugs, const struct record *record, const char *key)
{
	struct bug *bug = bugs_note(bugs, record);
	struct arrival arrival = crash_arrival(record);
	bug->count++;
	int order = arrival_compare(arrival, bug->last);
	if (!bug->last_key || order > 0 || (order == 0 && strcmp(key, bug->last_key) > 0)) {
		bug->last = arrival;
		text_replace(&bug->last_key, key);
	}

	AUTO_FREE char *service = record_service(record);
	AUTO_FREE char *pair = text_format("%td %" PRIx64, bug - bugs->items, hash_text(service));
	bug->service_count += map_add_new(&bugs->seen, pair);
	return bug;
}

static void add_name(struct bug *bug, const char *kind, const char *name)
{
	json_t *names = object_child(bug->spread, kind);
	if (is_empty(name))
		return;
	AUTO_FREE char *escaped = text_escape(name);
	json_object_set_new(names, escaped, json_true());
}

static void note_bundle(struct bug *bug, const char *bundle, struct arrival arrival)
{
	if (bundle && (!bug->bundle || arrival_compare(arrival, bug->bundle_arrival) > 0)) {
		text_replace(&bug->bundle, bundle);
		bug->bundle_arrival = arrival;
	}
}

void bug_add_spread(struct bug *bug, const struct record *record, const char *bundle, bool is_news)
{
	AUTO_FREE char *service = record_service(record);
	if (!bug->spread)
		bug->spread = must(json_object());
	add_name(bug, "nodes", record->hostname);
	add_name(bug, "new_nodes", is_news && record->novelty == NOVELTY_NEW ? record->hostname : NULL);
	bug->has_regressed |= is_news && record->novelty == NOVELTY_REGRESSED;
	add_name(bug, "services", service);
	add_name(bug, "builds", record_build_id(record));
	add_name(bug, "versions", record->version);
	note_bundle(bug, bundle, crash_arrival(record));
}

/* Old crashes whose stacks are gone cannot be traced again. They join the others that had their signature. */
static void join_successors(struct bugs *bugs)
{
	FOREACH_ENTRY(successor, &bugs->successors)
	{
		const struct map_entry *from = map_find(&bugs->places, successor->key);
		if (!from || successor->number == UNKNOWN || from->number == successor->number)
			continue;

		struct bug *old = &bugs->items[from->number], *bug = &bugs->items[successor->number];
		note_first(bug, old->first, old->first_build, old->first_build_name);
		if (arrival_compare(old->first_anywhere, bug->first_anywhere) < 0)
			bug->is_new_to_fleet = old->is_new_to_fleet;
		if (bug->count == 0) {
			note_first(old, bug->first, bug->first_build, bug->first_build_name);
			continue;
		}
		bug->count += TAKE(old->count, 0);
		json_object_update_recursive(bug->spread, old->spread);
		note_bundle(bug, old->bundle, old->bundle_arrival);
	}
}

static int by_count(const void *left, const void *right)
{
	const struct bug *a = left, *b = right;
	if (a->count != b->count)
		return compare_u64(b->count, a->count);
	return strcmp(b->last_key ?: "", a->last_key ?: "");
}

size_t bugs_rank(struct bugs *bugs, uint64_t new_since_usec)
{
	join_successors(bugs);
	size_t count = 0;
	FOREACH_N(bug, bugs->items, bugs->count) {
		if (bug->first.time_usec < new_since_usec)
			bug->count = 0;
		count += bug->count > 0;
	}
	if (count > 0)
		qsort(bugs->items, bugs->count, sizeof(*bugs->items), by_count);
	return count;
}
