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
	{ "ID" }, { "AGE", true }, { "SIGNAL" }, { "OUTCOME" }, { "SIZE", true }, { "USER" }, { "WHERE" }, { "EXE" },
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

static char *describe_place(const json_t *record)
{
	if (*object_text(record, "pod"))
		return text_format("%s/%s", object_text(record, "namespace"), object_text(record, "pod"));
	if (*object_text(record, "container_id"))
		return text_format("%s:%.12s", object_text(record, "runtime"), object_text(record, "container_id"));
	return text_copy(object_text(record, *object_text(record, "user_unit") ? "user_unit" : "unit"));
}

static void add_row(struct listing *listing, const json_t *record)
{
	struct table *table = &listing->table;
	AUTO_FREE char *place = describe_place(record);
	AUTO_FREE char *outcome =
		text_format("%s%s", object_text(record, "outcome"), object_flag(record, "pinned") ? "*" : "");

	table_add(table, PLAIN, record_id(record));
	table_add(table, PLAIN, age_label(record_time(record)).text);
	table_add(table, PLAIN,
	          object_number(record, "signal", 0) ? signal_label(object_number(record, "signal", 0)).text : "");
	table_add(table, outcome_colour(record_outcome(record)), outcome);
	table_add(table, PLAIN,
	          record_file(record, "core") ? size_label(object_number(record, "disk_bytes", 0)).text : "");
	table_add(table, PLAIN, user_name(listing, object_number(record, "uid", UNKNOWN)));
	table_add(table, PLAIN, place);
	table_add(table, PLAIN, object_text(record, "exe"));
}

static void print_json(const struct command *command, const json_t *record, const char *before, const char *after)
{
	AUTO_JSON json_t *shown = record_present(&command->store, record);
	AUTO_FREE char *text = must(json_dumps(shown, JSON_ENSURE_ASCII));
	printf("%s%s%s", before, text, after);
}

/* Each crash is shown once, when its capture has ended. shown has the IDs so far. */
static void follow_one(const struct command *command, struct listing *listing, json_t *shown, json_t *record)
{
	if (record_outcome(record) == OUTCOME_CAPTURING || json_object_get(shown, record_id(record)) ||
	    !filters_hold(command, record))
		return;
	json_object_set_new(shown, record_id(record), json_true());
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
		else if (record_outcome(crashes->items[i]) != OUTCOME_CAPTURING)
			json_object_set_new(shown, record_id(crashes->items[i]), json_true());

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
			AUTO_FREE char *id = event->len > 0 ? catalog_id_of(event->name) : NULL;
			AUTO_JSON json_t *record = NULL;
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

	AUTO_FREE char *folder = text_format("%s/crashes", command->store.path);
	AUTO_CLOSE int fd = inotify_init1(IN_CLOEXEC);
	return fd < 0 || inotify_add_watch(fd, folder, IN_MOVED_TO) < 0 ? last_error() : TAKE(fd, -1);
}

int verb_list(struct command *command)
{
	bool json = command->values[OPTION_JSON], following = command->values[OPTION_FOLLOW],
	     all = command->values[OPTION_ALL];
	AUTO_CLOSE int watch_fd = following ? start_watch(command, &all) : -1;
	if (following && watch_fd < 0)
		return fail(EXIT_FAILURE, "the store cannot be watched: %s", strerror(-watch_fd));

	AUTO(crashes_free) struct crashes crashes = { 0 };
	filters_add_operands(command);
	if (crashes_load(&crashes, command, json ? RECORD_WHOLE : RECORD_BRIEF))
		return EXIT_FAILURE;

	/* A script gets every crash unless it asks for fewer, and so does whoever names a time. */
	all |= (json && !following) || command->values[OPTION_SINCE];
	size_t first = sub_or_zero(crashes.count, command->values[OPTION_LINES] ? command->lines
	                                          : all                         ? UNLIMITED
	                                                                        : RECENT_CRASHES);
	AUTO(listing_free) struct listing listing = { { columns, COUNT(columns) }, json_object() };
	if (following) {
		crashes_mention_hidden(&crashes);
		return follow(command, &listing, watch_fd, &crashes, first);
	}

	for (size_t i = first; i < crashes.count; i++)
		if (json)
			print_json(command, crashes.items[i], i == first ? "[\n" : ",\n", "");
		else
			add_row(&listing, crashes.items[i]);
	if (json)
		puts(first < crashes.count ? "\n]" : "[]");
	table_flush(&listing.table);
	fflush(stdout);

	if (!json && crashes.count == 0)
		log_line(LOG_INFO, "No crashes.");
	if (!json && first > 0)
		log_line(LOG_INFO, "%zu older %s not shown; --all shows all.", first,
		         first == 1 ? "crash is" : "crashes are");
	crashes_mention_hidden(&crashes);
	return 0;
}
