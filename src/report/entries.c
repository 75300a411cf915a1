/* The journal entries about crashes. Their fields are copies of the record's, by the tables here. */
#include "report/entries.h"

#include <ctype.h>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

#define MAX_TRACE_BYTES (96 * KIB)

static void copy_field(json_t *fields, const char *name, const json_t *record, const char *key)
{
	const json_t *value = json_object_get(record, key);
	if (json_is_integer(value))
		object_give_text(fields, name, text_format("%lld", json_integer_value(value)));
	else if (json_is_string(value))
		json_object_set(fields, name, (json_t *)value);
}

/* Each key in capitals, behind the prefix. */
static void copy_fields(json_t *fields, const char *prefix, const json_t *record, const char *const *keys)
{
	for (; *keys; keys++) {
		AUTO_FREE char *name = text_format("%s%s", prefix, *keys);
		for (char *c = name; *c; c++)
			*c = toupper((unsigned char)*c);
		copy_field(fields, name, record, *keys);
	}
}

static json_t *own_fields(const char *message_id, const json_t *record)
{
	static const char *const keys[] = {
		"id",         "pid",          "uid",       "gid",       "signal", "comm",
		"exe",        "unit",         "outcome",   "reason",    "core",   "stacks",
		"core_bytes", "disk_bytes",   "hold_usec", "signature", "pod",    "namespace",
		"container",  "container_id", "method",    NULL,
	};

	json_t *fields = must(json_object());
	object_set_text(fields, "MESSAGE_ID", message_id);
	copy_fields(fields, "CORECATCH_", record, keys);
	copy_field(fields, "OBJECT_SYSTEMD_UNIT", record, "unit"); /* for journalctl -u */
	return fields;
}

/* "redis-server[4711] crashed (SIGSEGV)" */
static char *headline(const json_t *record)
{
	AUTO_FREE char *comm = text_printable(*object_text(record, "comm") ? object_text(record, "comm") : "unknown");
	char *text = text_format("%s[%" PRIu64 "]", comm, object_number(record, "pid", 0));
	if (*object_text(record, "pod"))
		text_append(&text, " in pod %s/%s", object_text(record, "namespace"), object_text(record, "pod"));
	text_append(&text, " crashed (%s)", signal_label(object_number(record, "signal", UNKNOWN)).text);
	return text;
}

static char *outcome_message(const json_t *record)
{
	static const char *const results[] = {
		[OUTCOME_CAPTURING] = "capturing it",          [OUTCOME_COMPLETE] = "kept the whole core",
		[OUTCOME_TRUNCATED] = "kept a truncated core", [OUTCOME_STACKS] = "kept stacks only",
		[OUTCOME_SKIPPED] = "kept a record only",      [OUTCOME_FAILED] = "the capture failed",
	};

	char *text = headline(record);
	AUTO_FREE char *reason = text_printable(object_text(record, "reason"));
	text_append(&text, "; %s", results[record_outcome(record)]);
	if (record_outcome(record) == OUTCOME_COMPLETE)
		text_append(&text, " (%s on disk, held for %s).",
		            size_label(object_number(record, "disk_bytes", 0)).text,
		            duration_label(object_number(record, "hold_usec", 0)).text);
	else
		text_append(&text, ". %s", reason);
	text_append(&text, " See: corecatch info %s", record_id(record));
	return text;
}

void entry_started(const json_t *record)
{
	AUTO_JSON json_t *fields = own_fields(MESSAGE_STARTED, record);
	AUTO_FREE char *message = headline(record);
	text_append(&message, "; capturing it as %s.", record_id(record));
	log_entry(LOG_NOTICE, message, fields);
}

void entry_outcome(const struct store *store, const json_t *record)
{
	AUTO_JSON json_t *shown = record_present(store, record), *fields = own_fields(MESSAGE_OUTCOME, shown);
	AUTO_FREE char *message = outcome_message(record);
	enum outcome outcome = record_outcome(record);
	log_entry(outcome == OUTCOME_COMPLETE ? LOG_NOTICE
	          : outcome == OUTCOME_FAILED ? LOG_ERR
	                                      : LOG_WARNING,
	          message, fields);
}

void entry_lost(const json_t *record, const char *cause)
{
	AUTO_JSON json_t *fields = own_fields(MESSAGE_OUTCOME, record);
	AUTO_FREE char *message = headline(record), *printable = text_printable(cause);
	text_append(&message, "; nothing was saved: %s.", printable);
	object_set_text(fields, "CORECATCH_OUTCOME", outcome_names[OUTCOME_FAILED]);
	object_set_text(fields, "CORECATCH_REASON", cause);
	json_object_del(fields, "CORECATCH_CORE");
	json_object_del(fields, "CORECATCH_STACKS");
	log_entry(LOG_ERR, message, fields);
}

int entry_coredump(const struct store *store, const json_t *record)
{
	static const char *const keys[] = { "pid",     "uid", "gid",  "signal",    "comm",  "hostname", "exe",
		                            "cmdline", "cwd", "unit", "user_unit", "slice", "cgroup",   NULL };

	/* coredumpctl drops an entry that lacks one of these. */
	AUTO_JSON json_t *shown = record_present(store, record), *fields = own_fields(MESSAGE_COREDUMP, shown);
	AUTO_JSON json_t *required = json_pack("{s:s,s:s,s:s,s:s,s:s}", "COREDUMP_PID", "0", "COREDUMP_UID", "0",
	                                       "COREDUMP_GID", "0", "COREDUMP_SIGNAL", "0", "COREDUMP_COMM", "unknown");
	copy_fields(fields, "COREDUMP_", record, keys);
	json_object_update_missing(fields, required);
	copy_field(fields, "COREDUMP_FILENAME", shown, "core");
	object_set_text(fields, "COREDUMP_SIGNAL_NAME", signal_label(object_number(record, "signal", UNKNOWN)).text);
	object_give_text(fields, "COREDUMP_TIMESTAMP", text_format("%" PRIu64, record_time(record)));
	object_give_text(fields, "COREDUMP_RLIMIT",
	                 text_format("%" PRIu64, object_number(record, "core_limit", UNLIMITED)));
	if (record_outcome(record) == OUTCOME_TRUNCATED)
		object_set_text(fields, "COREDUMP_TRUNCATED", "1");

	/* The handler has given the reason already. */
	AUTO_FREE char *message = headline(record);
	text_append(&message, ". See: corecatch info %s", record_id(record));
	if (*object_text(record, "trace"))
		text_append(&message, "\n\n%.*s", (int)MAX_TRACE_BYTES, object_text(record, "trace"));
	return log_entry(LOG_CRIT, message, fields);
}

void entry_pattern_taken(const char *pattern)
{
	AUTO_JSON json_t *fields = json_pack("{s:s}", "MESSAGE_ID", MESSAGE_PATTERN_TAKEN);
	AUTO_FREE char *message =
		text_format("Crashes do not reach corecatch: something else has taken core_pattern, which is now "
	                    "\"%s\". Run \"corecatch doctor\" to see what, and \"corecatch register\" to take it back.",
	                    pattern);
	object_set_text(fields, "CORECATCH_PATTERN", pattern);
	log_entry(LOG_WARNING, message, fields);
}
