/* corecatch top: crashes, grouped by signature. */
#include "base/clock.h"
#include "base/log.h"
#include "cli/select.h"
#include "cli/table.h"

static const struct column columns[] = {
	{ .title = "COUNT", .right = true },
	{ .title = "SIGNATURE" },
	{ .title = "FIRST", .right = true },
	{ .title = "LAST", .right = true },
	{ .title = "SIGNAL" },
	{ .title = "PROGRAM" },
	{ .title = "FUNCTION" },
};

struct bug {
	uint64_t count;
	const struct record *first, *last;
};

/* Crashes without a signature are grouped by program and signal. */
static char *bug_key(const struct record *record)
{
	if (!is_empty(record->signature))
		return text_copy(record->signature);
	return text_format("%" PRIu64 " %s", known_or(record->signal, 0), record_program(record));
}

static int by_count(const void *left, const void *right)
{
	const struct bug *a = left, *b = right;
	if (a->count != b->count)
		return compare_u64(b->count, a->count);
	return strcmp(b->last->id, a->last->id);
}

/* Gives the number of bugs, the most frequent first. */
static size_t group_crashes(const struct crashes *crashes, struct bug *bugs)
{
	AUTO_JSON json_t *indexes = json_object();
	size_t count = 0;
	for (size_t i = 0; i < crashes->count; i++) {
		const struct record *record = crashes->items[i];
		AUTO_FREE char *key = bug_key(record);
		size_t index = object_number(indexes, key, count);
		if (index == count) {
			json_object_set_new_nocheck(indexes, key, json_integer(index));
			bugs[count++].first = record;
		}
		bugs[index].last = record;
		bugs[index].count++;
	}
	qsort(bugs, count, sizeof(*bugs), by_count);
	return count;
}

static json_t *bug_to_json(const struct bug *bug)
{
	const struct record *last = bug->last;
	json_t *frames = json_null();
	if (last->frames.is_present)
		frames = must(json_array());
	for (size_t i = 0; i < last->frames.count; i++)
		json_array_append_new(frames, json_string(last->frames.items[i]));

	json_t *object = must(json_object());
	object_set_text(object, "signature", last->signature);
	object_set_text(object, "comm", last->process.comm);
	object_set_text(object, "exe", last->process.exe);
	object_set_number(object, "signal", last->signal);
	json_object_set_new(object, "frames", frames);
	object_set_number(object, "count", bug->count);
	object_set_text(object, "first", time_label(record_time(bug->first)).text);
	object_set_text(object, "last", time_label(record_time(last)).text);
	object_set_text(object, "last_id", last->id);
	return object;
}

static void add_row(struct table *table, const struct bug *bug)
{
	const struct record *last = bug->last;
	AUTO_FREE char *count = text_format("%" PRIu64, bug->count);
	struct label signal_name = { "" };
	if (known_or(last->signal, 0) != 0)
		signal_name = signal_label(last->signal);
	const char *function = "";
	if (last->frames.count > 0)
		function = last->frames.items[0];

	table_add(table, BOLD, count);
	table_add(table, PLAIN, last->signature ?: "");
	table_add(table, PLAIN, age_label(record_time(bug->first)).text);
	table_add(table, PLAIN, age_label(record_time(last)).text);
	table_add(table, PLAIN, signal_name.text);
	table_add(table, PLAIN, last->process.comm ?: "");
	table_add(table, PLAIN, function);
}

int verb_top(struct command *command)
{
	AUTO(crashes_free) struct crashes crashes = { 0 };
	filters_add_operands(command);
	if (crashes_load(&crashes, command, RECORD_BRIEF))
		return EXIT_FAILURE;

	AUTO_FREE struct bug *bugs = must(calloc(crashes.count + 1, sizeof(*bugs)));
	size_t count = group_crashes(&crashes, bugs);
	if (command->values[OPTION_LINES])
		count = MIN(count, command->lines);

	if (command->values[OPTION_JSON]) {
		AUTO_JSON json_t *rows = json_array();
		FOREACH_N(bug, bugs, count)
			json_array_append_new(rows, bug_to_json(bug));
		object_print(rows, stdout);
	} else {
		struct table table = { .columns = columns, .column_count = COUNT(columns) };
		FOREACH_N(bug, bugs, count)
			add_row(&table, bug);
		table_flush(&table);
		if (crashes.count == 0)
			log_line(LOG_INFO, "No crashes.");
	}
	fflush(stdout);
	crashes_mention_hidden(&crashes);
	return 0;
}
