/* corecatch top: crashes, grouped by signature. */
#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "cli/select.h"
#include "cli/table.h"

#define ROWS_AT_ONCE 4096

static const struct column columns[] = {
	{ .title = "COUNT", .right = true },
	{ .title = "SIGNATURE" },
	{ .title = "SERVICE", .is_cut_last = true },
	{ .title = "FIRST", .right = true },
	{ .title = "LAST", .right = true },
	{ .title = "WHERE" },
	{ .title = "SIGNAL" },
	{ .title = "PROGRAM" },
	{ .title = "FIRST IN" },
	{ .title = "WHY" },
};

/* The record of its last crash is read again when it is shown. */
struct bug {
	uint64_t count, service_count;
	struct arrival first, last;
	uint64_t first_build;
	char *last_id;
};

struct bugs {
	struct bug *items;
	size_t count;
	json_t *places;     /* by a bug's key: its index */
	json_t *seen;       /* by a bug's index and a service */
	json_t *successors; /* by a signature of an earlier version: the index of the bug that it became, or null for
	                       several */
};

static void bugs_free(struct bugs *bugs)
{
	FOREACH_N(bug, bugs->items, bugs->count)
		free(bug->last_id);
	free(bugs->items);
	json_decref(bugs->places);
	json_decref(bugs->seen);
	json_decref(bugs->successors);
}

/* Crashes without a signature are grouped by service, program and signal. */
static char *bug_key(const struct record *record, const char *service)
{
	if (!is_empty(record->signature))
		return text_copy(record->signature);
	return text_format("%" PRIu64 " %" PRIx64 " %" PRIx64, known_or(record->signal, 0), hash_text(service),
	                   hash_text(record_program(record)));
}

static void note_successor(struct bugs *bugs, const char *previous_signature, size_t index)
{
	if (!json_object_get(bugs->successors, previous_signature))
		json_object_set_new_nocheck(bugs->successors, previous_signature, json_integer(index));
	else if (object_number(bugs->successors, previous_signature, UNKNOWN) != index)
		json_object_set_new_nocheck(bugs->successors, previous_signature, json_null());
}

/* Old crashes whose stacks are gone cannot be traced again. They join the others that had their signature. */
static void join_successors(struct bugs *bugs)
{
	const char *signature;
	json_t *successor;
	json_object_foreach(bugs->successors, signature, successor) {
		uint64_t from = object_number(bugs->places, signature, UNKNOWN);
		uint64_t to = object_number(bugs->successors, signature, UNKNOWN);
		if (from == UNKNOWN || to == UNKNOWN || from == to)
			continue;

		struct bug *old = &bugs->items[from], *bug = &bugs->items[to];
		bug->count += TAKE(old->count, 0);
		if (arrival_compare(old->first, bug->first) < 0) {
			bug->first = old->first;
			bug->first_build = old->first_build;
		}
	}
}

static void add_crash(struct record *record, void *context)
{
	struct bugs *bugs = context;
	struct arrival arrival = crash_arrival(record);
	AUTO_FREE char *service = record_service(record), *key = bug_key(record, service);
	size_t index = object_number(bugs->places, key, bugs->count);
	if (index == bugs->count) {
		json_object_set_new_nocheck(bugs->places, key, json_integer(index));
		*APPEND(bugs->items, bugs->count) = (struct bug){ .first = arrival };
	}

	struct bug *bug = &bugs->items[index];
	bug->count++;
	if (arrival_compare(arrival, bug->first) <= 0) {
		bug->first = arrival;
		bug->first_build = record_build(record);
	}
	if (record->previous_signature)
		note_successor(bugs, record->previous_signature, index);
	if (!bug->last_id || (arrival_compare(arrival, bug->last) ?: strcmp(record->id, bug->last_id)) > 0) {
		bug->last = arrival;
		text_replace(&bug->last_id, record->id);
	}

	AUTO_FREE char *pair = text_format("%zu %" PRIx64, index, hash_text(service));
	if (!json_object_get(bugs->seen, pair))
		bug->service_count++;
	json_object_set_new(bugs->seen, pair, json_true());
}

static int by_count(const void *left, const void *right)
{
	const struct bug *a = left, *b = right;
	if (a->count != b->count)
		return compare_u64(b->count, a->count);
	return strcmp(b->last_id, a->last_id);
}

/* JSON's null if either build is not known. */
static json_t *is_first_in_this_build(const struct bug *bug, const struct record *last)
{
	if (bug->first_build == 0 || record_build(last) == 0)
		return json_null();
	return json_boolean(bug->first_build == record_build(last));
}

static json_t *bug_to_json(const struct bug *bug, const struct record *last)
{
	AUTO_FREE char *service = record_service(last);
	json_t *frames = json_null();
	if (last->frames.is_present)
		frames = must(json_array());
	for (size_t i = 0; i < last->frames.count; i++)
		json_array_append_new(frames, json_string(last->frames.items[i]));

	json_t *object = must(json_object());
	object_set_text(object, "signature", last->signature);
	object_set_text(object, "service", service);
	object_set_number(object, "service_count", bug->service_count);
	object_set_text(object, "program", record_program(last));
	object_set_text(object, "comm", last->process.comm);
	object_set_text(object, "exe", last->process.exe);
	object_set_number(object, "signal", last->signal);
	json_object_set_new(object, "frames", frames);
	object_set_text(object, "cause", last->cause);
	object_set_text(object, "message", last->message);
	object_set_text(object, "location", last->location);
	object_set_text(object, "version", last->version);
	json_object_set_new(object, "first_in_this_build", is_first_in_this_build(bug, last));
	object_set_number(object, "count", bug->count);
	object_set_text(object, "first", time_label(bug->first.time_usec).text);
	object_set_text(object, "last", time_label(record_time(last)).text);
	object_set_text(object, "last_id", last->id);
	return object;
}

/* The location, with only the last part of its file's path. */
static char *describe_place(const struct record *record)
{
	const char *at = strstr(record->location ?: "", " at ");
	if (at)
		return text_format("%.*s at %s", (int)(at - record->location), record->location,
		                   path_basename(at + strlen(" at ")));
	if (!record->location && record->frames.count > 0)
		return text_copy(record->frames.items[0]);
	return text_copy(record->location ?: "");
}

static void add_row(struct table *table, const struct bug *bug, const struct record *last)
{
	AUTO_FREE char *service = record_service(last);
	if (bug->service_count > 1)
		text_append(&service, " +%" PRIu64, bug->service_count - 1);
	AUTO_FREE char *count = text_format("%" PRIu64, bug->count);
	struct label signal_name = { "" };
	if (known_or(last->signal, 0) != 0)
		signal_name = signal_label(last->signal);
	const char *build = "";
	if (json_is_true(is_first_in_this_build(bug, last)))
		build = "this build";
	else if (json_is_false(is_first_in_this_build(bug, last)))
		build = "another build";
	AUTO_FREE char *place = describe_place(last),
		       *answer = text_format("%s %.200s", last->cause ?: "", last->message ?: "");
	AUTO_FREE char *why = text_one_line(text_trim(answer));

	table_add(table, BOLD, count);
	table_add(table, PLAIN, last->signature ?: "");
	table_add(table, PLAIN, service);
	table_add(table, PLAIN, age_label(bug->first.time_usec).text);
	table_add(table, PLAIN, age_label(record_time(last)).text);
	table_add(table, PLAIN, place);
	table_add(table, PLAIN, signal_name.text);
	table_add(table, PLAIN, program_name(record_program(last)));
	table_add(table, PLAIN, build);
	table_add(table, PLAIN, why);
}

static void print_table(const struct command *command, const struct bug *bugs, size_t count)
{
	struct table table = { .columns = columns, .column_count = COUNT(columns) };
	FOREACH_N(bug, bugs, count) {
		AUTO_RECORD struct record *last = crash_load(command, bug->last_id, RECORD_BRIEF);
		if (last)
			add_row(&table, bug, last);
		if (table.cell_count >= ROWS_AT_ONCE * COUNT(columns))
			table_flush(&table);
	}
	table_flush(&table);
}

static void print_array(const struct command *command, const struct bug *bugs, size_t count)
{
	const char *separator = "";
	fputs("[", stdout);
	FOREACH_N(bug, bugs, count) {
		AUTO_RECORD struct record *last = crash_load(command, bug->last_id, RECORD_BRIEF);
		if (!last)
			continue;
		AUTO_JSON json_t *object = bug_to_json(bug, last);
		fputs(TAKE(separator, ", "), stdout);
		json_dumpf(object, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
	}
	puts("]");
}

int verb_top(struct command *command)
{
	AUTO(bugs_free)
	struct bugs bugs = { .places = must(json_object()),
		             .seen = must(json_object()),
		             .successors = must(json_object()) };
	struct catalog_misses misses = { 0 };
	filters_add_operands(command);
	if (crashes_visit(command, add_crash, &bugs, &misses))
		return EXIT_FAILURE;

	join_successors(&bugs);
	size_t count = bugs.count;
	if (count > 0)
		qsort(bugs.items, count, sizeof(*bugs.items), by_count);
	while (count > 0 && bugs.items[count - 1].count == 0)
		count--;
	if (command->values[OPTION_LINES])
		count = MIN(count, command->lines);

	if (command->values[OPTION_JSON])
		print_array(command, bugs.items, count);
	else if (bugs.count == 0)
		log_line(LOG_INFO, "No crashes.");
	else
		print_table(command, bugs.items, count);
	fflush(stdout);
	mention_hidden(misses);
	return 0;
}
