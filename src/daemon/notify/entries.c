/* The journal entries about crashes. Most of their fields are the record's, as crash/fields.c marks them. */
#include "daemon/notify/entries.h"

#include "base/journal.h"
#include "base/json.h"
#include "base/log.h"
#include "base/units.h"
#include "crash/fields.h"

#define MAX_TRACE_BYTES (96 * KIB)
#define MAX_LISTED_BINARIES 128
/* journald gives no journal of their own to the system's users, nor to those that systemd makes up for a unit. */
#define FIRST_ORDINARY_UID 1000
#define DYNAMIC_UIDS ((struct range){ .start = 61184, .end = 65536 })

/* By the name of each binary: its build ID, and its package if it has a note of one. */
static char *describe_packages(const struct record *record)
{
	AUTO_JSON json_t *modules = must(json_object());
	FOREACH_N(binary, record->binaries.items, MIN(record->binaries.count, (size_t)MAX_LISTED_BINARIES)) {
		AUTO_FREE char *path = text_escape(binary->path ?: "");
		if (!binary->build_id)
			continue;
		json_t *module = object_child(modules, path);
		object_set_text(module, "buildId", binary->build_id);
		if (binary->package.name)
			object_set_text(module, "name", binary->package.name);
		if (binary->package.version)
			object_set_text(module, "version", binary->package.version);
	}
	if (json_object_size(modules) == 0)
		return NULL;
	return json_dumps(modules, JSON_COMPACT | JSON_ENSURE_ASCII);
}

/* The folder of a user's slice is "user-UID.slice", and that of a login "session-ID.scope". */
static void add_login_fields(struct text_list *fields, const struct cgroup_names *cgroup)
{
	const char *owner = text_after(cgroup->slice ?: "", "user-"),
		   *session = text_after(cgroup->unit ?: "", "session-");
	if (owner)
		text_list_add(fields, "COREDUMP_OWNER_UID=%.*s", (int)strspn(owner, "0123456789"), owner);
	if (owner && session)
		text_list_add(fields, "COREDUMP_SESSION=%.*s", (int)strcspn(session, "."), session);
}

static void add_coredump_fields(struct text_list *fields, struct record *shown)
{
	AUTO_FREE char *packages = describe_packages(shown);
	if (packages)
		text_list_add(fields, "COREDUMP_PACKAGE_JSON=%s", packages);
	entry_add_text(fields, "COREDUMP_PACKAGE_NAME", shown->package);
	entry_add_text(fields, "COREDUMP_PACKAGE_VERSION", shown->version);
	add_login_fields(fields, &shown->cgroup);
	if (shown->tid != UNKNOWN)
		entry_add_text(fields, "COREDUMP_THREAD_NAME", shown->process.thread ?: shown->process.comm);
	if (shown->signal_code != NO_SIGNAL_CODE)
		text_list_add(fields, "COREDUMP_CODE=%" PRId64, shown->signal_code);
	entry_add_text(fields, "COREDUMP_FILENAME", shown->core);
	entry_add_text(fields, "COREDUMP_SIGNAL_NAME", signal_label(shown->signal).text);
	text_list_add(fields, "COREDUMP_TIMESTAMP=%" PRIu64, record_time(shown));
	text_list_add(fields, "COREDUMP_RLIMIT=%" PRIu64, known_or(shown->core_limit_bytes, UNLIMITED));
	if (shown->outcome == OUTCOME_TRUNCATED)
		entry_add_text(fields, "COREDUMP_TRUNCATED", "1");

	/* coredumpctl drops an entry that lacks one of these. */
	shown->pid = known_or(shown->pid, 0);
	shown->uid = known_or(shown->uid, 0);
	shown->gid = known_or(shown->gid, 0);
	shown->signal = known_or(shown->signal, 0);
	if (!shown->process.comm)
		shown->process.comm = text_copy("unknown");
	record_add_journal_fields(shown, FIELD_IN_COREDUMP, "COREDUMP_", fields);
}

/* Each stays on its line, so that a process's words cannot pass for ours. */
static void add_answer_line(char **message, const char *label, const char *text)
{
	if (is_empty(text))
		return;
	AUTO_FREE char *printable = text_one_line(text);
	text_append(message, "\n%s: %s", label, printable);
}

/* A trace may go to the journal several times, and is printed only the first time. */
static int send_with_trace(uid_t sender, bool is_first, const struct record *record, const struct history *history,
                           const struct text_list *fields)
{
	/* The handler has given the reason already. */
	AUTO_FREE char *message = entry_headline(record);
	text_append(&message, ". See: corecatch info %s", record->id);
	AUTO_FREE char *seen = history_describe(history, record), *state = history_describe_state(history);
	add_answer_line(&message, "Cause", record->cause);
	add_answer_line(&message, "Message", record->message);
	add_answer_line(&message, "Where", record->location);
	add_answer_line(&message, "Seen", seen);
	add_answer_line(&message, "Bug", state);
	if (!is_empty(record->trace))
		text_append(&message, "\n\n%.*s", (int)MAX_TRACE_BYTES, record->trace);
	int priority = record->kind == KIND_SNAPSHOT ? LOG_NOTICE : LOG_CRIT;
	if (is_first)
		return log_entry_as(sender, priority, message, fields);
	AUTO_FREE char *printable = text_printable_lines(message);
	return log_to_journal(sender, priority, printable, fields);
}

static int send_trace(const struct store *store, const struct record *record, const struct history *history,
                      bool is_first)
{
	static const char *const message_ids[] = {
		[KIND_CRASH] = MESSAGE_TRACE, [KIND_SNAPSHOT] = MESSAGE_SNAPSHOT, [KIND_OOM] = MESSAGE_OOM
	};

	AUTO_RECORD struct record *shown = crash_with_paths(store, record);
	AUTO(text_list_free) struct text_list fields = { 0 };
	entry_add_own_fields(&fields, message_ids[record->kind], shown);
	return send_with_trace(getuid(), is_first, record, history, &fields);
}

int entry_trace(const struct store *store, const struct record *record, const struct history *history)
{
	return send_trace(store, record, history, true);
}

int entry_coredump(const struct store *store, const struct record *record, const struct history *history, bool is_first)
{
	/* coredumpctl lists only crashes. */
	if (record->kind != KIND_CRASH)
		return is_first ? send_trace(store, record, history, true) : 0;

	AUTO_RECORD struct record *shown = crash_with_paths(store, record);
	AUTO(text_list_free) struct text_list fields = { 0 };
	entry_add_own_fields(&fields, MESSAGE_COREDUMP, shown);
	add_coredump_fields(&fields, shown);

	/* An ordinary user's coredumpctl reads only that user's journal. */
	uid_t allowed_user = record_allowed_user(record);
	if (allowed_user == NO_USER || allowed_user < FIRST_ORDINARY_UID || range_has(DYNAMIC_UIDS, allowed_user))
		return send_with_trace(getuid(), is_first, record, history, &fields);

	/* "journalctl -u" believes only root about a unit, so that takes an entry of its own. */
	bool is_in_service = text_ends_with(record->cgroup.unit ?: "", ".service") && !record->cgroup.user_unit;
	if (is_in_service && journal_exists()) {
		int r = send_trace(store, record, history, false);
		if (r < 0)
			return r;
	}
	return send_with_trace(allowed_user, is_first, record, history, &fields);
}

void entry_pattern_taken(const char *pattern)
{
	AUTO(text_list_free) struct text_list fields = { 0 };
	entry_add_text(&fields, "MESSAGE_ID", MESSAGE_PATTERN_TAKEN);
	entry_add_text(&fields, "CORECATCH_PATTERN", pattern);
	AUTO_FREE char *message =
		text_format("Crashes do not reach corecatch: something else has taken core_pattern, which is now "
	                    "\"%s\". Run \"corecatch doctor\" to see what, and \"corecatch register\" to take it back.",
	                    pattern);
	log_entry(LOG_WARNING, message, &fields);
}
