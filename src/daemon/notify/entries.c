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

/* A text that is NULL is left out. */
static void add_text(struct text_list *fields, const char *name, const char *text)
{
	if (!text)
		return;
	AUTO_FREE char *escaped = text_escape(text);
	text_list_add(fields, "%s=%s", name, escaped);
}

static void add_own_fields(struct text_list *fields, const char *message_id, const struct record *record)
{
	add_text(fields, "MESSAGE_ID", message_id);
	record_add_journal_fields(record, FIELD_IN_JOURNAL, "CORECATCH_", fields);
	add_text(fields, "OBJECT_SYSTEMD_UNIT", record->cgroup.unit); /* for journalctl -u */
}

/* "billing.py[4711] of billing.service crashed (SIGSEGV)" */
static char *headline(const struct record *record)
{
	AUTO_FREE char *text = text_copy(program_name(record_program(record))), *service = record_service(record);
	bool service_says_more = !streq(service, text);
	if (!*text)
		text_replace(&text, "unknown");
	text_append(&text, "[%" PRIu64 "]", known_or(record->pid, 0));
	if (service_says_more)
		text_append(&text, " of %s", service);
	if (!is_empty(record->pod.name))
		text_append(&text, " in pod %s/%s", record->pod.namespace ?: "", record->pod.name);
	if (record->kind == KIND_SNAPSHOT)
		text_append(&text, " has had a snapshot taken");
	else if (record->kind == KIND_OOM)
		text_append(&text, " was killed for want of memory");
	else
		text_append(&text, " crashed (%s)", signal_label(record->signal).text);
	return text_printable(text);
}

void entry_started(const struct record *record)
{
	AUTO(text_list_free) struct text_list fields = { 0 };
	add_own_fields(&fields, MESSAGE_STARTED, record);
	AUTO_FREE char *message = headline(record);
	text_append(&message, "; capturing it as %s.", record->id);
	log_entry(LOG_NOTICE, message, &fields);
}

void entry_outcome(const struct store *store, const struct record *record)
{
	static const struct {
		const char *text;
		int priority;
	} outcomes[] = {
		[OUTCOME_UNKNOWN] = { "its outcome is not known", LOG_WARNING },
		[OUTCOME_CAPTURING] = { "capturing it", LOG_WARNING },
		[OUTCOME_COMPLETE] = { "kept the whole core", LOG_NOTICE },
		[OUTCOME_TRUNCATED] = { "kept a truncated core", LOG_WARNING },
		[OUTCOME_STACKS] = { "kept stacks only", LOG_WARNING },
		[OUTCOME_SKIPPED] = { "kept a record only", LOG_WARNING },
		[OUTCOME_FAILED] = { "the capture failed", LOG_ERR },
	};

	AUTO_FREE char *message = headline(record), *reason = text_printable(record->reason ?: "");
	text_append(&message, "; %s", outcomes[record->outcome].text);
	if (record->outcome == OUTCOME_COMPLETE)
		text_append(&message, " (%s on disk, held for %s).", size_label(known_or(record->disk_bytes, 0)).text,
		            duration_label(known_or(record->hold_usec, 0)).text);
	else
		text_append(&message, ". %s", reason);
	text_append(&message, " See: corecatch info %s", record->id);

	AUTO_RECORD struct record *shown = crash_with_paths(store, record);
	AUTO(text_list_free) struct text_list fields = { 0 };
	add_own_fields(&fields, MESSAGE_OUTCOME, shown);
	log_entry(outcomes[record->outcome].priority, message, &fields);
}

void entry_lost(const struct record *record, const char *cause)
{
	AUTO_RECORD struct record *shown = record_copy(record);
	record_set_outcome(shown, OUTCOME_FAILED, cause);
	text_replace(&shown->core, NULL);
	text_replace(&shown->stacks, NULL);
	AUTO(text_list_free) struct text_list fields = { 0 };
	add_own_fields(&fields, MESSAGE_OUTCOME, shown);

	AUTO_FREE char *message = headline(record), *printable = text_printable(cause);
	text_append(&message, "; nothing was saved: %s.", printable);
	log_entry(LOG_ERR, message, &fields);
}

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
	add_text(fields, "COREDUMP_PACKAGE_NAME", shown->package);
	add_text(fields, "COREDUMP_PACKAGE_VERSION", shown->version);
	add_login_fields(fields, &shown->cgroup);
	if (shown->tid != UNKNOWN)
		add_text(fields, "COREDUMP_THREAD_NAME", shown->process.thread ?: shown->process.comm);
	if (shown->signal_code != NO_SIGNAL_CODE)
		text_list_add(fields, "COREDUMP_CODE=%" PRId64, shown->signal_code);
	add_text(fields, "COREDUMP_FILENAME", shown->core);
	add_text(fields, "COREDUMP_SIGNAL_NAME", signal_label(shown->signal).text);
	text_list_add(fields, "COREDUMP_TIMESTAMP=%" PRIu64, record_time(shown));
	text_list_add(fields, "COREDUMP_RLIMIT=%" PRIu64, known_or(shown->core_limit_bytes, UNLIMITED));
	if (shown->outcome == OUTCOME_TRUNCATED)
		add_text(fields, "COREDUMP_TRUNCATED", "1");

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
	AUTO_FREE char *message = headline(record);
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
	add_own_fields(&fields, message_ids[record->kind], shown);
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
	add_own_fields(&fields, MESSAGE_COREDUMP, shown);
	add_coredump_fields(&fields, shown);

	/* An ordinary user's coredumpctl reads only that user's journal. */
	uid_t reader = record_reader(record);
	if (reader == NO_READER || reader < FIRST_ORDINARY_UID || range_has(DYNAMIC_UIDS, reader))
		return send_with_trace(getuid(), is_first, record, history, &fields);

	/* "journalctl -u" believes only root about a unit, so that takes an entry of its own. */
	bool is_in_service = text_ends_with(record->cgroup.unit ?: "", ".service") && !record->cgroup.user_unit;
	if (is_in_service && journal_exists()) {
		int r = send_trace(store, record, history, false);
		if (r < 0)
			return r;
	}
	return send_with_trace(reader, is_first, record, history, &fields);
}

void entry_pattern_taken(const char *pattern)
{
	AUTO(text_list_free) struct text_list fields = { 0 };
	add_text(&fields, "MESSAGE_ID", MESSAGE_PATTERN_TAKEN);
	add_text(&fields, "CORECATCH_PATTERN", pattern);
	AUTO_FREE char *message =
		text_format("Crashes do not reach corecatch: something else has taken core_pattern, which is now "
	                    "\"%s\". Run \"corecatch doctor\" to see what, and \"corecatch register\" to take it back.",
	                    pattern);
	log_entry(LOG_WARNING, message, &fields);
}
