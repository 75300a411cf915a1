/* corecatch list. */
#include <stdatomic.h>
#include <sys/inotify.h>

#include "base/accounts.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/text.h"
#include "base/thread.h"
#include "cli/describe.h"
#include "cli/select.h"
#include "cli/table.h"

#define RECENT_CRASHES 20
#define ROWS_AT_ONCE 256

static const struct column columns[] = {
	{ .title = "ID" },
	{ .title = "SERVICE", .is_cut_last = true },
	{ .title = "AGE", .right = true },
	{ .title = "SIGNAL", .gives_way = 2 },
	{ .title = "OUTCOME", .gives_way = 1 },
	{ .title = "SIZE", .right = true, .gives_way = 3 },
	{ .title = "SIGNATURE", .gives_way = 4 },
	{ .title = "WHERE", .is_needed = true },
	{ .title = "PROGRAM" },
	{ .title = "USER" },
	{ .title = "UNIT" },
	{ .title = "EXE" },
};

#define OUTCOME_COLUMN 4

struct listing {
	const struct command *command;
	struct table table;
	struct map user_names; /* by UID: each look-up reads /etc/passwd */
};

static void listing_free(struct listing *listing)
{
	map_free(&listing->user_names);
}

static const char *user_name(struct listing *listing, uint64_t uid)
{
	struct map_entry *user = map_add(&listing->user_names, hash_label(uid).text);
	if (!user->pointer)
		user->pointer = text_copy(account_user_label(uid).text);
	return user->pointer;
}

static char *describe_unit(const struct record *record)
{
	const struct cgroup_names *cgroup = &record->cgroup;
	if (record->pod.name)
		return text_format("%s/%s", record->pod.namespace ?: "", record->pod.name);
	if (cgroup_is_in_machine(cgroup))
		return text_format("%s:%s", cgroup->runtime, cgroup->container_id);
	if (cgroup->container_id)
		return text_format("%s:%.12s", cgroup->runtime ?: "", cgroup->container_id);
	if (cgroup->user_unit)
		return text_copy(cgroup->user_unit);
	return text_copy(cgroup->unit ?: "");
}

/*
 * A row is kept as one text, which takes a tenth of its record's memory: the outcome's number, and then a line for each
 * cell. It also widens the table's columns.
 */
static char *make_row(struct record *record, void *context)
{
	struct listing *listing = context;
	crash_refresh(&listing->command->store, record);
	AUTO_FREE char *place = describe_place(record), *unit = describe_unit(record),
		       *outcome = text_copy(outcome_names[record->outcome]);
	AUTO_FREE char *service = record_service(record);
	if (record->pinned)
		text_append(&outcome, "*");
	struct label age = { "" }, signal_name = describe_end(record), size = { "" };
	if (record->time_usec != UNKNOWN)
		age = age_label(record->time_usec);
	if (crash_core(record))
		size = size_label(known_or(record->disk_bytes, 0));

	const char *cells[] = {
		record->id,
		service,
		age.text,
		signal_name.text,
		outcome,
		size.text,
		record->signature ?: "",
		place,
		program_name(record_program(record)),
		user_name(listing, record->uid),
		unit,
		record->process.exe ?: "",
	};
	char *row = NULL;
	size_t length;
	FILE *out = must(open_memstream(&row, &length));
	fputc('0' + (int)record->outcome, out);
	for (size_t i = 0; i < COUNT(columns); i++) {
		AUTO_FREE char *printable = text_printable(cells[i]);
		fprintf(out, "%s\n", printable);
		table_widen(&listing->table, i, printable);
	}
	fclose(out);
	return row;
}

/* It changes the row. */
static void add_row(struct listing *listing, char *row)
{
	enum outcome outcome = *row++ - '0';
	for (size_t i = 0; i < COUNT(columns); i++) {
		enum colour cell_colour = PLAIN;
		if (i == OUTCOME_COLUMN)
			cell_colour = outcome_colour(outcome);
		table_add(&listing->table, cell_colour, strsep(&row, "\n"));
	}
}

/* Each crash is shown once, when its capture has ended. shown has the IDs so far. */
static void follow_one(struct listing *listing, struct map *shown, const char *id)
{
	const struct command *command = listing->command;
	AUTO_RECORD struct record *record = NULL;
	if (map_find(shown, id) || record_load(&command->store, id, RECORD_WHOLE, &record) < 0)
		return;
	crash_refresh(&command->store, record);
	if (record->outcome == OUTCOME_CAPTURING || !filters_hold(command, record))
		return;

	map_add(shown, id);
	if (command->values[OPTION_JSON]) {
		AUTO_FREE char *text = crash_format(&command->store, record, RECORD_FOR_LISTING);
		puts(text);
	} else {
		AUTO_FREE char *row = make_row(record, listing);
		add_row(listing, row);
	}
}

static int follow(struct listing *listing, int watch_fd, const struct crashes *crashes, size_t first)
{
	AUTO(map_free) struct map shown = { 0 };
	for (size_t i = 0; i < crashes->count; i++) {
		if (i >= first)
			follow_one(listing, &shown, crashes->items[i].id);
		else if (!crashes->items[i].is_capturing)
			map_add(&shown, crashes->items[i].id);
		if (listing->table.cell_count >= ROWS_AT_ONCE * COUNT(columns))
			table_flush(&listing->table);
	}

	for (;;) {
		table_flush(&listing->table);
		fflush(stdout);

		char events[4096] __attribute__((aligned(__alignof__(struct inotify_event))));
		ssize_t length = read(watch_fd, events, sizeof(events));
		if (length <= 0)
			return fail(EXIT_FAILURE, "the store cannot be watched: %m");
		const struct inotify_event *event;
		for (ssize_t at = 0; at < length; at += sizeof(*event) + event->len) {
			event = (const void *)(events + at);
			if (event->len == 0)
				continue;
			AUTO_FREE char *id = catalog_id_of(event->name);
			if (id)
				follow_one(listing, &shown, id);
		}
	}
}

/* The watch comes before the first listing, so that no crash falls between them. */
static int start_watch(struct command *command, bool *ret_waited)
{
	while (command->store.crashes_fd < 0 &&
	       store_open(&command->store, &command->config.settings, STORE_READ) < 0) {
		*ret_waited = true;
		clock_sleep(200 * MSEC);
	}

	AUTO_FREE char *folder = text_format("%s/" CRASHES_FOLDER, command->store.path);
	AUTO_CLOSE int fd = inotify_init1(IN_CLOEXEC);
	if (fd < 0 || inotify_add_watch(fd, folder, IN_MOVED_TO) < 0)
		return last_error();
	return TAKE(fd, -1);
}

/* A script gets every crash unless it asks for fewer, and so does whoever names a time. */
static uint64_t crashes_to_show(const struct command *command, bool store_is_new)
{
	if (command->values[OPTION_LINES])
		return command->lines;
	if (command->values[OPTION_ALL] || command->values[OPTION_SINCE] || store_is_new)
		return UNLIMITED;
	if (command->values[OPTION_JSON] && !command->values[OPTION_FOLLOW])
		return UNLIMITED;
	return RECENT_CRASHES;
}

/* Some crashes, of which several threads make the JSON. It becomes each one's note. */
struct batch {
	const struct command *command;
	struct found_crash *items;
	size_t count;
	atomic_size_t next;
};

static void *format_batch(void *argument)
{
	struct batch *batch = argument;
	for (size_t i; (i = batch->next++) < batch->count;) {
		AUTO_RECORD struct record *record = crash_load(batch->command, batch->items[i].id, RECORD_WHOLE);
		if (record)
			batch->items[i].note = crash_format(&batch->command->store, record, RECORD_FOR_LISTING);
	}
	return NULL;
}

static void print_array(const struct command *command, const struct crashes *crashes, size_t first)
{
	bool is_empty_array = true;
	for (size_t i = first; i < crashes->count; i += ROWS_AT_ONCE) {
		struct batch batch = { .command = command,
			               .items = crashes->items + i,
			               .count = MIN(crashes->count - i, (size_t)ROWS_AT_ONCE) };
		threads_run(MIN(threads_available(4), batch.count), format_batch, &batch);
		FOREACH_N(crash, batch.items, batch.count) {
			AUTO_FREE char *text = TAKE(crash->note, NULL);
			if (text)
				printf("%s\n%s", TAKE(is_empty_array, false) ? "[" : ",", text);
		}
	}
	if (is_empty_array)
		puts("[]");
	else
		puts("\n]");
}

static void print_table(struct listing *listing, const struct crashes *crashes, size_t first)
{
	/* All rows are made before any is printed, so that the columns have their widths. */
	for (size_t i = first; i < crashes->count; i++) {
		struct found_crash *found = &crashes->items[i];
		AUTO_RECORD struct record *record = NULL;
		if (!found->note)
			record = crash_load(listing->command, found->id, RECORD_BRIEF);
		if (record)
			found->note = make_row(record, listing);
	}
	for (size_t i = first; i < crashes->count; i++) {
		if (crashes->items[i].note)
			add_row(listing, crashes->items[i].note);
		if (listing->table.cell_count >= ROWS_AT_ONCE * COUNT(columns))
			table_flush(&listing->table);
	}
	table_flush(&listing->table);
	fflush(stdout);

	if (crashes->count == 0)
		log_line(LOG_INFO, "No crashes.");
	else if (first == 1)
		log_line(LOG_INFO, "1 older crash is not shown; --all shows all.");
	else if (first > 1)
		log_line(LOG_INFO, "%zu older crashes are not shown; --all shows all.", first);
}

int verb_list(struct command *command)
{
	bool store_is_new = false;
	AUTO_CLOSE int watch_fd = -1;
	if (command->values[OPTION_FOLLOW]) {
		watch_fd = start_watch(command, &store_is_new);
		if (watch_fd < 0)
			return fail(EXIT_FAILURE, "the store cannot be watched: %s", strerror(-watch_fd));
	}

	AUTO(listing_free)
	struct listing listing = {
		.command = command,
		.table = { .columns = columns, .column_count = COUNT(columns) },
	};

	/* If every crash gets a row, the rows are made at once. Otherwise the few that are shown are read again. */
	uint64_t wanted = crashes_to_show(command, store_is_new);
	char *(*make_note)(struct record *, void *) = NULL;
	if (wanted == UNLIMITED && !command->values[OPTION_JSON] && watch_fd < 0)
		make_note = make_row;

	AUTO(crashes_free) struct crashes crashes = { 0 };
	filters_add_operands(command);
	if (crashes_find(&crashes, command, make_note, &listing))
		return EXIT_FAILURE;

	size_t first = sub_or_zero(crashes.count, wanted);
	if (watch_fd >= 0) {
		mention_hidden(crashes.misses);
		return follow(&listing, watch_fd, &crashes, first);
	}

	command_page(command);
	if (command->values[OPTION_JSON])
		print_array(command, &crashes, first);
	else
		print_table(&listing, &crashes, first);
	fflush(stdout);
	mention_hidden(crashes.misses);
	return 0;
}
