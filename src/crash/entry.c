/* The journal's entries about a capture. Most of their fields are the record's, as fields.c marks them. */
#include "crash/entry.h"

#include "base/log.h"
#include "base/units.h"
#include "crash/fields.h"

void entry_add_text(struct text_list *fields, const char *name, const char *text)
{
	if (!text)
		return;
	AUTO_FREE char *escaped = text_escape(text);
	text_list_add(fields, "%s=%s", name, escaped);
}

void entry_add_own_fields(struct text_list *fields, const char *message_id, const struct record *record)
{
	entry_add_text(fields, "MESSAGE_ID", message_id);
	record_add_journal_fields(record, FIELD_IN_JOURNAL, "CORECATCH_", fields);
	entry_add_text(fields, "OBJECT_SYSTEMD_UNIT", record->cgroup.unit); /* for journalctl -u */
}

char *entry_headline(const struct record *record)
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
	entry_add_own_fields(&fields, MESSAGE_STARTED, record);
	AUTO_FREE char *message = entry_headline(record);
	text_append(&message, "; capturing it as %s.", record->id);
	log_entry(LOG_NOTICE, message, &fields);
}

void entry_lost(const struct record *record, const char *cause)
{
	AUTO_RECORD struct record *shown = record_copy(record);
	record_set_outcome(shown, OUTCOME_FAILED, cause);
	text_replace(&shown->core, NULL);
	text_replace(&shown->stacks, NULL);
	AUTO(text_list_free) struct text_list fields = { 0 };
	entry_add_own_fields(&fields, MESSAGE_OUTCOME, shown);

	AUTO_FREE char *message = entry_headline(record), *printable = text_printable(cause);
	text_append(&message, "; nothing was saved: %s.", printable);
	log_entry(LOG_ERR, message, &fields);
}

void entry_outcome(const struct record *record)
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

	AUTO_FREE char *message = entry_headline(record), *reason = text_printable(record->reason ?: "");
	text_append(&message, "; %s", outcomes[record->outcome].text);
	if (record->outcome == OUTCOME_COMPLETE)
		text_append(&message, " (%s on disk, held for %s).", size_label(known_or(record->disk_bytes, 0)).text,
		            duration_label(known_or(record->hold_usec, 0)).text);
	else
		text_append(&message, ". %s", reason);
	text_append(&message, " See: corecatch info %s", record->id);

	AUTO(text_list_free) struct text_list fields = { 0 };
	entry_add_own_fields(&fields, MESSAGE_OUTCOME, record);
	log_entry(outcomes[record->outcome].priority, message, &fields);
}
