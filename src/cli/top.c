/* corecatch top: the bugs of this store, or of the fleet. */
#include "answer/bug_book.h"
#include "base/clock.h"
#include "base/log.h"
#include "cli/bugs.h"
#include "cli/describe.h"
#include "cli/fleet.h"
#include "cli/table.h"
#include "cli/watch/answers.h"
#include "crash/rules.h"

#define ROWS_AT_ONCE 4096
/* Without --since or --new-since, a bug of the fleet counts as new for so long. */
#define NEWS_USEC DAY

static const struct column columns[] = {
	{ .title = "COUNT", .right = true },
	{ .title = "SIGNATURE" },
	{ .title = "SERVICE", .is_cut_last = true },
	{ .title = "FIRST", .right = true, .gives_way = 1 },
	{ .title = "LAST", .right = true },
	{ .title = "STATE" },
	{ .title = "WHERE", .is_needed = true },
	{ .title = "SIGNAL" },
	{ .title = "PROGRAM" },
	{ .title = "FIRST IN" },
	{ .title = "NOTE" },
	{ .title = "WHY" },
};

static const struct column fleet_columns[] = {
	{ .title = "COUNT", .right = true },
	{ .title = "SIGNATURE" },
	{ .title = "SERVICE", .is_cut_last = true },
	{ .title = "NODES", .right = true },
	{ .title = "BUILDS", .right = true },
	{ .title = "FIRST", .right = true },
	{ .title = "LAST", .right = true },
	{ .title = "NEW TO" },
	{ .title = "WHERE" },
	{ .title = "VERSION" },
	{ .title = "WHY" },
};

struct top {
	const struct command *command;
	struct fleet *fleet; /* or NULL */
	struct bugs bugs;
	size_t shown_count;
	struct map counted; /* the bugs of each service whose history has been taken */
	json_t *books;      /* the store's files of bugs, by their names, as far as they have been read */
};

static struct history find_history(const struct top *top, const struct record *record)
{
	if (top->fleet)
		return (struct history){ 0 };
	AUTO_FREE char *name = bug_file_name(record), *key = bug_key_of(record);
	if (!json_object_get(top->books, name)) {
		json_t *book = NULL;
		bug_file_read(&top->command->store, name, &book);
		json_object_set_new(top->books, name, book ?: json_null());
	}
	return book_history(json_object_get(top->books, name), key);
}

static const char *describe_state_briefly(const struct history *history)
{
	if (history->has_regressed)
		return "regressed";
	if (*history->state.text)
		return history->state.text;
	return "open";
}

/* NULL if it is no news. */
static const char *describe_new_to(const struct bug *bug)
{
	if (bug->is_new_to_fleet)
		return "fleet";
	if (bug->has_regressed)
		return "build";
	if (json_object_size(json_object_get(bug->spread, "new_nodes")) > 0)
		return "node";
	return NULL;
}

/* Whether a bug is new does not depend on --since and --until, so then every crash is looked at. */
static struct bug *take_crash(struct top *top, const struct record *record, const char *key)
{
	const struct command *command = top->command;
	if (record->kind == KIND_SNAPSHOT)
		return NULL;
	if (filters_hold(command, record))
		return bugs_add(&top->bugs, record, key);
	if (command->values[OPTION_NEW_SINCE] && matches_hold(&command->filters, record))
		bugs_note(&top->bugs, record);
	return NULL;
}

static void take_stored_crash(struct record *record, void *context)
{
	struct top *top = context;
	struct bug *bug = take_crash(top, record, record->id);

	/* With other filters, the first crash is the first that they select. */
	const struct command *command = top->command;
	if (!bug || !map_add_new(&top->counted, hash_label(bug_hash_of(record)).text))
		return;
	struct history history = find_history(top, record);
	bug->remembered_count += history.count;
	if (record->signature && (command->values[OPTION_NEW_SINCE] || !filters_are_given(command)))
		bug_note_history(bug, &history);
}

static void take_uploaded_crash(const struct record *record, const char *path, void *context)
{
	struct top *top = context;
	uint64_t news_usec = top->command->new_since_usec ?: top->command->since_usec;
	bool is_news = record_time(record) >= (news_usec ?: sub_or_zero(clock_realtime(), NEWS_USEC));
	if (record->kind != KIND_SNAPSHOT)
		bugs_note_in_fleet(&top->bugs, record, is_news);
	struct bug *bug = take_crash(top, record, path);
	if (!bug)
		return;
	AUTO_FREE char *bundle = fleet_bundle_address(top->fleet, path);
	bug_add_spread(bug, record, bundle, is_news);
}

static struct record *load_last(const struct top *top, const struct bug *bug)
{
	if (top->fleet)
		return fleet_load(top->fleet, bug->last_key);
	return crash_load(top->command, bug->last_key, RECORD_BRIEF);
}

/* JSON's null if either build is not known. */
static json_t *is_first_in_this_build(const struct bug *bug, const struct record *last)
{
	if (bug->first_build == 0 || record_build(last) == 0)
		return json_null();
	return json_boolean(bug->first_build == record_build(last));
}

static void add_spread_to_json(json_t *object, const struct bug *bug)
{
	const char *kind, *name;
	json_t *names, *value;
	json_object_foreach(bug->spread, kind, names) {
		json_t *list = must(json_array());
		json_object_foreach(names, name, value)
			json_array_append_new(list, json_string(name));
		json_object_set_new(object, kind, list);
	}
	object_set_text(object, "address", bug->bundle);
	object_set_text(object, "new_to", describe_new_to(bug));
}

static void add_history_to_json(json_t *object, const struct bug *bug, struct history history)
{
	object_set_text(object, "state", *history.state.text ? history.state.text : "open");
	object_set_text(object, "note", *history.note ? history.note : NULL);
	json_object_set_new(object, "regressed", json_boolean(history.has_regressed));
	json_object_set_new(object, "new_in_build", json_boolean(history.came_with_build));
	object_set_number(object, "total_count", MAX(bug->remembered_count, bug->count));
}

static json_t *bug_to_json(const struct top *top, const struct bug *bug, const struct record *last)
{
	AUTO_FREE char *service = record_service(last);
	json_t *frames = json_null();
	if (last->frames.is_present)
		frames = must(json_array());
	for (size_t i = 0; i < last->frames.count; i++)
		json_array_append_new(frames, json_string(last->frames.items[i]));

	json_t *object = must(json_object());
	object_set_text(object, "signature", last->signature);
	if (last->kind != KIND_CRASH)
		object_set_text(object, "kind", kind_names[last->kind]);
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
	object_set_text(object, "first_build", *bug->first_build_name.text ? bug->first_build_name.text : NULL);
	json_object_set_new(object, "awaits_trace", json_boolean(awaits_trace(last)));
	object_set_number(object, "count", bug->count);
	object_set_text(object, "first", time_label(bug->first.time_usec).text);
	object_set_text(object, "last", time_label(record_time(last)).text);
	object_set_text(object, "last_id", last->id);
	if (bug->spread)
		add_spread_to_json(object, bug);
	else
		add_history_to_json(object, bug, find_history(top, last));
	return object;
}

static void add_count(struct table *table, enum colour colour, uint64_t count)
{
	AUTO_FREE char *text = text_format("%" PRIu64, count);
	table_add(table, colour, text);
}

static void add_local_cells(struct table *table, const struct bug *bug, const struct record *last,
                            const struct history *history)
{
	struct label signal_name = describe_end(last);
	AUTO_FREE char *build = text_copy(bug->first_build_name.text);
	if (history->came_with_build)
		text_set(&build, "new in %s", build);

	table_add(table, PLAIN, signal_name.text);
	table_add(table, PLAIN, program_name(record_program(last)));
	table_add(table, PLAIN, build);
	table_add(table, PLAIN, history->note);
}

static void add_row(struct table *table, const struct bug *bug, const struct record *last, struct history history)
{
	AUTO_FREE char *service = record_service(last), *place = describe_place(last);
	if (bug->service_count > 1)
		text_append(&service, " +%" PRIu64, bug->service_count - 1);
	AUTO_FREE char *answer = text_format("%s %.200s", last->cause ?: "", last->message ?: "");
	AUTO_FREE char *why = text_one_line(text_trim(answer));

	add_count(table, BOLD, bug->count);
	table_add(table, PLAIN, last->signature ?: "");
	table_add(table, PLAIN, service);
	if (bug->spread) {
		add_count(table, PLAIN, json_object_size(json_object_get(bug->spread, "nodes")));
		add_count(table, PLAIN, json_object_size(json_object_get(bug->spread, "builds")));
	}
	table_add(table, PLAIN, age_label(bug->first.time_usec).text);
	table_add(table, PLAIN, age_label(record_time(last)).text);
	if (bug->spread)
		table_add(table, PLAIN, describe_new_to(bug) ?: "");
	else
		table_add(table, PLAIN, describe_state_briefly(&history));
	table_add(table, PLAIN, place);
	if (bug->spread)
		table_add(table, PLAIN, last->version ?: "");
	else
		add_local_cells(table, bug, last, &history);
	table_add(table, PLAIN, why);
}

/* For a single bug there is room for what the table only counts. */
static void print_spread(const struct bug *bug)
{
	const char *kind, *name;
	json_t *names, *value;
	putchar('\n');
	json_object_foreach(bug->spread, kind, names) {
		AUTO_FREE char *line = NULL;
		json_object_foreach(names, name, value)
			text_append(&line, "%s ", name);
		if (line)
			print_wrapped(printf("%9s: ", kind), text_trim(line));
	}
	if (bug->bundle)
		printf("%9s: %s\n", "bundle", bug->bundle);
}

static void print_table(const struct top *top)
{
	uint64_t untraced_count = 0;
	struct table table = { .columns = columns, .column_count = COUNT(columns) };
	if (top->fleet)
		table = (struct table){ .columns = fleet_columns, .column_count = COUNT(fleet_columns) };
	FOREACH_N(bug, top->bugs.items, top->shown_count) {
		AUTO_RECORD struct record *last = load_last(top, bug);
		if (last)
			add_row(&table, bug, last, find_history(top, last));
		if (last && awaits_trace(last))
			untraced_count += bug->count;
		if (table.cell_count >= ROWS_AT_ONCE * table.column_count)
			table_flush(&table);
	}
	table_flush(&table);

	if (top->fleet && top->shown_count == 1)
		print_spread(&top->bugs.items[0]);
	fflush(stdout);
	if (untraced_count > 0)
		log_line(
			LOG_INFO,
			"%" PRIu64
			" of these crashes are not grouped by bug yet. corecatchd does that, or \"corecatch retrace\".",
			untraced_count);
	if (top->fleet && top->shown_count > 1 && terminal_columns() != SIZE_MAX)
		log_line(LOG_INFO, "Add a signature to see its nodes, its builds and its newest bundle.");
}

static void print_array(const struct top *top)
{
	const char *separator = "";
	fputs("[", stdout);
	FOREACH_N(bug, top->bugs.items, top->shown_count) {
		AUTO_RECORD struct record *last = load_last(top, bug);
		if (!last)
			continue;
		AUTO_JSON json_t *object = bug_to_json(top, bug, last);
		fputs(TAKE(separator, ", "), stdout);
		json_dumpf(object, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
	}
	puts("]");
	fflush(stdout);
}

static int gather(struct top *top, struct catalog_misses *ret_misses)
{
	if (!top->fleet) {
		struct command at_any_time = *top->command;
		at_any_time.since_usec = 0;
		at_any_time.until_usec = UNLIMITED;
		return crashes_visit(&at_any_time, take_stored_crash, top, ret_misses);
	}

	int status = fleet_open(top->fleet, &top->command->config.settings);
	if (status == 0)
		fleet_each(top->fleet, take_uploaded_crash, top);
	return status;
}

static void top_free(struct top *top)
{
	bugs_free(&top->bugs);
	map_free(&top->counted);
	json_decref(top->books);
}

int verb_top(struct command *command)
{
	AUTO(fleet_close) struct fleet fleet = FLEET_NONE;
	AUTO(top_free) struct top top = { .command = command, .books = must(json_object()) };
	struct catalog_misses misses = { 0 };
	if (command->values[OPTION_FLEET])
		top.fleet = &fleet;
	FOREACH_N(operand, command->operands, command->operand_count) {
		AUTO_FREE char *summary = text_format("%s/" SUMMARY_NAME, *operand);
		if (access(summary, F_OK) >= 0)
			return fail(
				EXIT_USAGE,
				"top reads the store; the bugs of that run are in %s, and \"info\" reads each bundle",
				summary);
	}
	filters_add_operands(command);
	if (gather(&top, &misses) != 0)
		return EXIT_FAILURE;

	size_t count = bugs_rank(&top.bugs, command->new_since_usec);
	top.shown_count = count;
	if (command->values[OPTION_LINES])
		top.shown_count = MIN(count, command->lines);

	command_page(command);
	if (command->values[OPTION_JSON])
		print_array(&top);
	else if (count > 0)
		print_table(&top);
	else if (command->values[OPTION_NEW_SINCE])
		log_line(LOG_INFO, "No new bugs.");
	else
		log_line(LOG_INFO, "No crashes.");
	mention_hidden(misses);
	return 0;
}
