/* corecatch top: crashes, grouped by signature. */
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/select.h"
#include "cli/table.h"

static const struct column columns[] = {
	{ "COUNT", true }, { "SIGNATURE" }, { "FIRST", true }, { "LAST", true },
	{ "SIGNAL" },      { "PROGRAM" },   { "FUNCTION" },
};

/* Crashes come oldest first. Those without a signature are grouped by program and signal. */
static void add_to_group(json_t *groups, const json_t *record)
{
	static const char *const latest[] = { "signature", "comm", "exe", "signal", "frames" };

	const char *signature = object_text(record, "signature");
	AUTO_FREE char *key =
		*signature ? text_copy(signature)
			   : text_format("%" PRIu64 " %s", object_number(record, "signal", 0), record_program(record));
	json_t *group = object_child(groups, key);

	FOREACH(field, latest)
		json_object_set(group, *field, json_object_get(record, *field) ?: json_null());
	object_set_number(group, "count", object_number(group, "count", 0) + 1);
	if (!json_object_get(group, "first"))
		object_set_text(group, "first", object_text(record, "time"));
	object_set_text(group, "last", object_text(record, "time"));
	object_set_text(group, "last_id", record_id(record));
}

static int by_count(const void *left, const void *right)
{
	const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
	return compare_u64(object_number(b, "count", 0), object_number(a, "count", 0))
	               ?: strcmp(object_text(b, "last_id"), object_text(a, "last_id"));
}

static void add_age(struct table *table, const char *time_text)
{
	uint64_t usec;
	table_add(table, PLAIN, time_parse(time_text, 0, &usec) < 0 ? "" : age_label(usec).text);
}

static void add_row(struct table *table, const json_t *group)
{
	AUTO_FREE char *count = text_format("%" PRIu64, object_number(group, "count", 0));
	table_add(table, BOLD, count);
	table_add(table, PLAIN, object_text(group, "signature"));
	add_age(table, object_text(group, "first"));
	add_age(table, object_text(group, "last"));
	table_add(table, PLAIN,
	          object_number(group, "signal", 0) ? signal_label(object_number(group, "signal", 0)).text : "");
	table_add(table, PLAIN, object_text(group, "comm"));
	table_add(table, PLAIN, json_string_value(json_array_get(json_object_get(group, "frames"), 0)) ?: "");
}

int verb_top(struct command *command)
{
	AUTO(crashes_free) struct crashes crashes = { 0 };
	filters_add_operands(command);
	if (crashes_load(&crashes, command, RECORD_BRIEF))
		return EXIT_FAILURE;

	AUTO_JSON json_t *groups = json_object(), *rows = json_array();
	for (size_t i = 0; i < crashes.count; i++)
		add_to_group(groups, crashes.items[i]);

	AUTO_FREE json_t **sorted = must(calloc(json_object_size(groups) + 1, sizeof(json_t *)));
	size_t count = 0;
	const char *key;
	json_t *group;
	json_object_foreach(groups, key, group)
		sorted[count++] = group;
	qsort(sorted, count, sizeof(json_t *), by_count);

	struct table table = { columns, COUNT(columns) };
	for (size_t i = 0; i < count && (!command->values[OPTION_LINES] || i < command->lines); i++)
		if (command->values[OPTION_JSON])
			json_array_append(rows, sorted[i]);
		else
			add_row(&table, sorted[i]);
	table_flush(&table);

	if (command->values[OPTION_JSON])
		object_print(rows, stdout);
	else if (count == 0)
		log_line(LOG_INFO, "No crashes.");
	fflush(stdout);
	crashes_mention_hidden(&crashes);
	return 0;
}
