/* corecatch top: crashes, grouped by signature. */
#include "base/clock.h"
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
	{ .title = "SIGNAL" },
	{ .title = "PROGRAM" },
	{ .title = "FUNCTION" },
};

/* The record of its last crash is read again when it is shown. */
struct bug {
	uint64_t count, service_count;
	struct arrival first, last;
	char *last_id;
};

struct bugs {
	struct bug *items;
	size_t count;
	json_t *places; /* by a bug's key: its index */
	json_t *seen;   /* by a bug's index and a service */
};

static void bugs_free(struct bugs *bugs)
{
	FOREACH_N(bug, bugs->items, bugs->count)
		free(bug->last_id);
	free(bugs->items);
	json_decref(bugs->places);
	json_decref(bugs->seen);
}

/* Crashes without a signature are grouped by service, program and signal. */
static char *bug_key(const struct record *record, const char *service)
{
	if (!is_empty(record->signature))
		return text_copy(record->signature);
	return text_format("%" PRIu64 " %" PRIx64 " %" PRIx64, known_or(record->signal, 0), hash_text(service),
	                   hash_text(record_program(record)));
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
	if (arrival_compare(arrival, bug->first) < 0)
		bug->first = arrival;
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
	object_set_number(object, "count", bug->count);
	object_set_text(object, "first", time_label(bug->first.time_usec).text);
	object_set_text(object, "last", time_label(record_time(last)).text);
	object_set_text(object, "last_id", last->id);
	return object;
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
	const char *function = "";
	if (last->frames.count > 0)
		function = last->frames.items[0];

	table_add(table, BOLD, count);
	table_add(table, PLAIN, last->signature ?: "");
	table_add(table, PLAIN, service);
	table_add(table, PLAIN, age_label(bug->first.time_usec).text);
	table_add(table, PLAIN, age_label(record_time(last)).text);
	table_add(table, PLAIN, signal_name.text);
	table_add(table, PLAIN, program_name(record_program(last)));
	table_add(table, PLAIN, function);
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
	AUTO(bugs_free) struct bugs bugs = { .places = must(json_object()), .seen = must(json_object()) };
	struct catalog_misses misses = { 0 };
	filters_add_operands(command);
	if (crashes_visit(command, add_crash, &bugs, &misses))
		return EXIT_FAILURE;

	size_t count = bugs.count;
	if (count > 0)
		qsort(bugs.items, count, sizeof(*bugs.items), by_count);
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
