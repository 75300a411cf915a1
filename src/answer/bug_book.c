/* Counting, renaming and marking bugs. */
#include "answer/bug_book.h"

#include "base/clock.h"

#define MAX_RECENT 64
#define MAX_BUILD_LENGTH 40

static json_t *find_or_make(json_t *book, const char *key)
{
	return object_child(object_child(book, "bugs"), bug_file_resolve(book, key));
}

/* Objects keep their order, so the key that was set longest ago comes first. */
static void set_as_newest(json_t *object, const char *key, json_t *value, size_t max_count)
{
	json_object_del(object, key);
	json_object_set_new(object, key, value);
	if (json_object_size(object) > max_count)
		json_object_del(object, json_object_iter_key(json_object_iter(object)));
}

/* Each ID has the time of its first crash. One without a time is as old as its bug. */
static uint64_t first_seen_usec(const json_t *bug, const char *id)
{
	const json_t *builds = json_object_get(bug, "builds");
	if (!json_object_get(builds, id))
		return UNKNOWN;
	return object_number(builds, id, object_number(bug, "first_usec", 0));
}

/* Says whether the binary or script is new to the bug. One that is not known is not. */
static bool add_build(json_t *bug, const char *id, uint64_t usec)
{
	if (is_empty(id))
		return false;
	AUTO_FREE char *cut = must(strndup(id, MAX_BUILD_LENGTH)), *key = text_escape(cut);
	uint64_t earlier_usec = first_seen_usec(bug, key);
	set_as_newest(object_child(bug, "builds"), key, json_integer(MIN(usec, earlier_usec)), BOOK_MAX_BUILDS);
	return earlier_usec == UNKNOWN;
}

bool book_has_build(const json_t *bug, const struct record *record)
{
	AUTO_FREE char *cut = must(strndup(record_build_id(record) ?: "", MAX_BUILD_LENGTH));
	return first_seen_usec(bug, cut) != UNKNOWN;
}

/* A time of 0 is from a clock that was far ahead, and says nothing of when the bug began. */
static bool is_before_first(const json_t *bug, uint64_t usec)
{
	uint64_t first_usec = object_number(bug, "first_usec", 0);
	return first_usec == 0 || (usec != 0 && usec < first_usec);
}

static void add_crashes(json_t *bug, uint64_t count, uint64_t last_usec)
{
	object_set_number(bug, "count", object_number(bug, "count", 0) + count);
	object_set_number(bug, "last_usec", MAX(object_number(bug, "last_usec", 0), last_usec));
}

/* Notes all of a crash but its count, so it may be done twice. Says whether any of its code is new to the bug. */
static bool note_crash(json_t *bug, const struct record *record)
{
	uint64_t usec = record_arrival(record, clock_realtime());
	bool has_new = add_build(bug, record_build_id(record), usec);
	FOREACH_N(id, record->code_ids.items, record->code_ids.count)
		has_new |= add_build(bug, *id, usec);

	if (is_before_first(bug, usec) || usec == object_number(bug, "first_usec", 0)) {
		object_set_number(bug, "first_usec", usec);
		json_object_set_new(bug, "first_build", json_sprintf("%" PRIx64, record_build(record)));
		object_set_text(bug, "first_build_name", build_label(record).text);
	}
	object_set_text(bug, "program_build", record_build_id(record));
	object_set_text(bug, "program", hash_label(hash_text(record_program(record))).text);
	return has_new;
}

/* A fixed bug has come back if it has struck in code that was first seen after the mark. */
static bool judge_regression(json_t *bug)
{
	const char *id;
	json_t *value;
	uint64_t latest_usec = 0;
	json_object_foreach(json_object_get(bug, "builds"), id, value)
		latest_usec = MAX(latest_usec, first_seen_usec(bug, id));

	json_object_del(bug, "regressed_usec");
	if (!streq(object_text(bug, "state"), "fixed") || latest_usec < object_number(bug, "marked_usec", 0))
		return false;
	object_set_number(bug, "regressed_usec", latest_usec);
	return true;
}

/* Only its other bugs show which builds of a program have run before. */
static void note_earlier_build(json_t *book, json_t *bug, const char *key, const struct record *record)
{
	const char *other_key;
	json_t *other;
	json_object_foreach(json_object_get(book, "bugs"), other_key, other) {
		if (record_build_id(record) && !book_has_build(other, record) &&
		    streq(strchr(other_key, ':'), strchr(key, ':')) &&
		    streq(object_text(other, "program"), object_text(bug, "program")))
			object_set_text(bug, "earlier_build", object_text(other, "program_build"));
	}
}

enum novelty book_add(json_t *book, const struct record *record)
{
	AUTO_FREE char *key = bug_key_of(record);
	json_t *bug = find_or_make(book, key);
	bool is_first = !json_object_get(bug, "count"), has_new_code = note_crash(bug, record);
	uint64_t usec = record_arrival(record, clock_realtime());
	add_crashes(bug, 1, usec);
	if (is_first) {
		note_earlier_build(book, bug, key, record);
		return NOVELTY_NEW;
	}

	/* The daemon may come to a crash only after the mark, although it happened before. */
	if (has_new_code && usec >= object_number(bug, "marked_usec", 0) && judge_regression(bug))
		return NOVELTY_REGRESSED;
	return NOVELTY_REPEAT;
}

enum novelty book_add_once(json_t *book, const struct record *record)
{
	AUTO_FREE char *id = text_escape(record->id);
	text_append(&id, "@%" PRIu64, known_or(record->received_usec, 0));
	json_t *recent = object_child(book, "recent");
	for (enum novelty known = NOVELTY_NEW; novelty_names[known]; known++)
		if (streq(object_text(recent, id), novelty_names[known]))
			return known;

	enum novelty novelty = book_add(book, record);
	set_as_newest(recent, id, json_string(novelty_names[novelty]), MAX_RECENT);
	return novelty;
}

static void copy_fields(json_t *to, const json_t *from, const char *const *names)
{
	for (const char *const *name = names; *name; name++) {
		json_object_del(to, *name);
		if (json_object_get(from, *name))
			json_object_set(to, *name, json_object_get(from, *name));
	}
}

static void take_later_mark(json_t *to, const json_t *from)
{
	if (object_number(from, "marked_usec", 0) > object_number(to, "marked_usec", 0))
		copy_fields(to, from, (const char *const[]){ "state", "note", "marked_usec", NULL });
}

/* All but the count. */
static void take_history(json_t *to, const json_t *from)
{
	const char *id;
	json_t *value;
	json_object_foreach(json_object_get(from, "builds"), id, value)
		add_build(to, id, first_seen_usec(from, id));
	if (is_before_first(to, object_number(from, "first_usec", 0)))
		copy_fields(to, from, (const char *const[]){ "first_usec", "first_build", "first_build_name", NULL });
	take_later_mark(to, from);
}

/* The old key goes on leading to the bug, for the crashes that still have it, or come with it. */
static void join(json_t *book, const char *old_key, const char *key)
{
	json_t *from = find_or_make(book, old_key), *to = find_or_make(book, key);
	take_history(to, from);
	add_crashes(to, object_number(from, "count", 0), object_number(from, "last_usec", 0));
	json_object_del(object_child(book, "bugs"), old_key);

	const char *earlier;
	json_t *renamed = object_child(book, "renamed"), *target;
	json_object_foreach(renamed, earlier, target)
		if (streq(json_string_value(target), old_key))
			json_string_set(target, key);
	set_as_newest(renamed, old_key, json_string(key), BOOK_MAX_BUGS);
}

void book_follow(json_t *book, const struct record *record, const char *old_key)
{
	AUTO_FREE char *own_key = bug_key_of(record), *key = text_copy(bug_file_resolve(book, own_key));
	const char *from_key = bug_file_resolve(book, old_key);
	json_t *from = bug_file_find(book, old_key), *to = find_or_make(book, key);
	bool had_signature = *old_key != '-', is_there = streq(from_key, key);
	if (!is_there && from && had_signature && streq(from_key, old_key)) {
		join(book, old_key, key);
	} else if (!is_there) {
		/* The old key stood for several bugs, so only this crash moves. */
		add_crashes(to, 1, record_arrival(record, clock_realtime()));
		if (from)
			object_set_number(from, "count", sub_or_zero(object_number(from, "count", 0), 1));
		if (from && had_signature)
			take_later_mark(to, from);
	}
	note_crash(to, record);
	judge_regression(to);
}

void book_inherit(json_t *book, const struct record *record, const json_t *from_book, const char *from_key)
{
	AUTO_FREE char *key = bug_key_of(record);
	const json_t *from = bug_file_find(from_book, from_key);
	json_t *to = find_or_make(book, key);
	if (from_book == book && streq(bug_file_resolve(book, from_key), from_key)) {
		join(book, from_key, key);
	} else {
		take_history(to, from);
		add_crashes(to, 0, 0);
	}

	/* The earlier bug may know only the program's own ID. The rest of that build is no news. */
	FOREACH_N(id, record->code_ids.items, record->code_ids.count)
		if (book_has_build(to, record))
			add_build(to, *id, 0);
	judge_regression(to);
}

bool book_mark(json_t *book, const char *signature, const char *state, const char *note, uint64_t now_usec)
{
	bool is_marked = false;
	const char *key;
	json_t *bug;
	json_object_foreach(json_object_get(book, "bugs"), key, bug) {
		AUTO_FREE char *its_signature = bug_signature_in(key);
		if (!streq(its_signature, signature) && !streq(key, bug_file_resolve(book, signature)))
			continue;
		object_set_text(bug, "state", state);
		object_set_number(bug, "marked_usec", now_usec);
		json_object_del(bug, "regressed_usec");
		if (note)
			object_set_text(bug, "note", note);
		is_marked = true;
	}
	return is_marked;
}

static int by_worth(const void *left, const void *right, void *bugs)
{
	const json_t *a = json_object_get(bugs, *(char *const *)left),
		     *b = json_object_get(bugs, *(char *const *)right);
	bool a_is_marked = *object_text(a, "state"), b_is_marked = *object_text(b, "state");
	if (a_is_marked != b_is_marked)
		return a_is_marked - b_is_marked;
	return compare_u64(object_number(a, "last_usec", 0), object_number(b, "last_usec", 0));
}

void book_keep_bounds(json_t *book)
{
	json_t *bugs = object_child(book, "bugs"), *bug;
	AUTO(text_list_free) struct text_list keys = { 0 };
	const char *key;
	json_object_foreach(bugs, key, bug)
		text_list_add(&keys, "%s", key);
	if (keys.count <= BOOK_MAX_BUGS)
		return;

	qsort_r(keys.items, keys.count, sizeof(char *), by_worth, bugs);
	FOREACH_N(quiet, keys.items, keys.count - BOOK_MAX_BUGS)
		json_object_del(bugs, *quiet);
}

struct history book_history(const json_t *book, const char *key)
{
	const json_t *bug = bug_file_find(book, key);
	struct history history = {
		.count = object_number(bug, "count", 0),
		.first_usec = object_number(bug, "first_usec", 0),
		.first_build = strtoull(object_text(bug, "first_build"), NULL, 16),
		.marked_usec = object_number(bug, "marked_usec", 0),
		.has_regressed = json_object_get(bug, "regressed_usec"),
		.came_with_build = *object_text(bug, "earlier_build") &&
		                   first_seen_usec(bug, object_text(bug, "earlier_build")) == UNKNOWN,
	};
	AUTO_FREE char *note = text_unescape(object_text(bug, "note"));
	snprintf(history.first_build_name.text, sizeof(history.first_build_name.text), "%s",
	         object_text(bug, "first_build_name"));
	snprintf(history.state.text, sizeof(history.state.text), "%s", object_text(bug, "state"));
	snprintf(history.note, sizeof(history.note), "%s", note);
	return history;
}

/* The history of a bug, in words. */

#define MAX_VERSION_LENGTH 24

/* A binary may say anything of itself, and the label stands among our own words. Without "w" or "/" it can be no link.
 */
static bool is_plain(const char *text, const char *characters, size_t max_length)
{
	return !is_empty(text) && !text[strspn(text, characters)] && strlen(text) <= max_length;
}

struct label build_label(const struct record *record)
{
	struct label label = { "" };
	const char *id = record_build_id(record), *part = NULL;
	if (record->code_ids.count > 0 && is_plain(record->code_ids.items[0], HEX_DIGITS, SIZE_MAX))
		part = record->code_ids.items[0];
	if (!is_plain(id, HEX_DIGITS, SIZE_MAX))
		id = TAKE(part, NULL);
	if (!id)
		return label;

	if (id == record->script_id)
		snprintf(label.text, sizeof(label.text), "script %.12s", id);
	else if (is_plain(record->version, HEX_DIGITS "ghijklmnopqrstuvxyz.:+~-", MAX_VERSION_LENGTH))
		snprintf(label.text, sizeof(label.text), "%s, build ID %.12s", record->version, id);
	else
		snprintf(label.text, sizeof(label.text), "build ID %.12s", id);
	if (part)
		snprintf(strchr(label.text, '\0'), sizeof(label.text) - strlen(label.text), " with %.8s", part);
	return label;
}

char *history_describe(const struct history *history, const struct record *record)
{
	if ((!record->signature && record->kind != KIND_OOM) || history->count == 0)
		return NULL;
	char *text = text_copy("1 time");
	if (history->count > 1)
		text_set(&text, "%" PRIu64 " times since %s", history->count,
		         time_label_local(history->first_usec).text);

	if (*history->first_build_name.text)
		text_append(&text, ", %s in %s", history->came_with_build ? "new" : "first",
		            history->first_build_name.text);
	if (history->first_build != 0 && record_build(record) != 0 && record_build(record) != history->first_build)
		text_append(&text, ", and now in another build");
	return text;
}

char *history_describe_state(const struct history *history)
{
	if (!*history->state.text)
		return NULL;
	char *text = text_format("marked %s at %s", history->state.text, time_label_local(history->marked_usec).text);
	if (history->has_regressed)
		text_append(&text, ", but it has come back in a later build");
	if (*history->note)
		text_append(&text, ": %s", history->note);
	return text;
}
