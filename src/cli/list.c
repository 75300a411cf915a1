/* corecatch list. */
#include <sys/inotify.h>

#include "base/accounts.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/select.h"
#include "cli/table.h"

#define RECENT_CRASHES 20

static const struct column columns[] = {
	{ .title = "ID" },
	{ .title = "AGE", .right = true },
	{ .title = "SIGNAL" },
	{ .title = "OUTCOME" },
	{ .title = "SIZE", .right = true },
	{ .title = "USER" },
	{ .title = "WHERE" },
	{ .title = "EXE" },
};

struct listing {
	struct table table;
	json_t *user_names; /* by UID: each look-up reads /etc/passwd */
};

static void listing_free(struct listing *listing)
{
	json_decref(listing->user_names);
}

static const char *user_name(struct listing *listing, uint64_t uid)
{
	AUTO_FREE char *key = text_format("%" PRIu64, uid);
	if (!json_object_get(listing->user_names, key))
		object_set_text(listing->user_names, key, account_user_label(uid).text);
	return object_text(listing->user_names, key);
}

static char *describe_place(const struct record *record)
{
	const struct cgroup_names *cgroup = &record->cgroup;
	if (record->pod.name)
		return text_format("%s/%s", record->pod.namespace ?: "", record->pod.name);
	if (cgroup->container_id)
		return text_format("%s:%.12s", cgroup->runtime ?: "", cgroup->container_id);
	if (cgroup->user_unit)
		return text_copy(cgroup->user_unit);
	return text_copy(cgroup->unit ?: "");
}

static void add_row(struct listing *listing, const struct record *record)
{
	struct table *table = &listing->table;
	AUTO_FREE char *place = describe_place(record), *outcome = text_copy(outcome_names[record->outcome]);
	if (record->pinned)
		text_append(&outcome, "*");
	struct label signal_name = { "" }, size = { "" };
	if (known_or(record->signal, 0) != 0)
		signal_name = signal_label(record->signal);
	if (crash_core(record))
		size = size_label(known_or(record->disk_bytes, 0));

	table_add(table, PLAIN, record->id);
	table_add(table, PLAIN, age_label(record_time(record)).text);
	table_add(table, PLAIN, signal_name.text);
	table_add(table, outcome_colour(record->outcome), outcome);
	table_add(table, PLAIN, size.text);
	table_add(table, PLAIN, user_name(listing, record->uid));
	table_add(table, PLAIN, place);
	table_add(table, PLAIN, record->process.exe ?: "");
}

static void print_json(const struct command *command, const struct record *record, const char *before,
                       const char *after)
{
	AUTO_FREE char *text = crash_format(&command->store, record, RECORD_FOR_LISTING);
	printf("%s%s%s", before, text, after);
}

/* Each crash is shown once, when its capture has ended. shown has the IDs so far. */
static void follow_one(const struct command *command, struct listing *listing, json_t *shown,
                       const struct record *record)
{
	if (record->outcome == OUTCOME_CAPTURING || json_object_get(shown, record->id) ||
	    !filters_hold(command, record))
		return;
	json_object_set_new(shown, record->id, json_true());
	if (command->values[OPTION_JSON])
		print_json(command, record, "", "\n");
	else
		add_row(listing, record);
}

static int follow(const struct command *command, struct listing *listing, int watch_fd, const struct crashes *crashes,
                  size_t first)
{
	AUTO_JSON json_t *shown = json_object();
	for (size_t i = 0; i < crashes->count; i++)
		if (i >= first)
			follow_one(command, listing, shown, crashes->items[i]);
		else if (crashes->items[i]->outcome != OUTCOME_CAPTURING)
			json_object_set_new(shown, crashes->items[i]->id, json_true());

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
			AUTO_RECORD struct record *record = NULL;
			if (id && record_load(&command->store, id, RECORD_WHOLE, &record) >= 0)
				follow_one(command, listing, shown, record);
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

static void print_array(const struct command *command, const struct crashes *crashes, size_t first)
{
	if (first == crashes->count) {
		puts("[]");
		return;
	}
	print_json(command, crashes->items[first], "[\n", "");
	for (size_t i = first + 1; i < crashes->count; i++)
		print_json(command, crashes->items[i], ",\n", "");
	puts("\n]");
}

static void print_table(struct listing *listing, const struct crashes *crashes, size_t first)
{
	for (size_t i = first; i < crashes->count; i++)
		add_row(listing, crashes->items[i]);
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

	AUTO(crashes_free) struct crashes crashes = { 0 };
	filters_add_operands(command);
	if (crashes_load(&crashes, command, command->values[OPTION_JSON] ? RECORD_WHOLE : RECORD_BRIEF))
		return EXIT_FAILURE;

	size_t first = sub_or_zero(crashes.count, crashes_to_show(command, store_is_new));
	AUTO(listing_free)
	struct listing listing = {
		.table = { .columns = columns, .column_count = COUNT(columns) },
		.user_names = json_object(),
	};
	if (watch_fd >= 0) {
		crashes_mention_hidden(&crashes);
		return follow(command, &listing, watch_fd, &crashes, first);
	}

	if (command->values[OPTION_JSON])
		print_array(command, &crashes, first);
	else
		print_table(&listing, &crashes, first);
	fflush(stdout);
	crashes_mention_hidden(&crashes);
	return 0;
}
