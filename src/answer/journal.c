/* What the journal knows of a crash. */
#include "answer/journal.h"

#include <signal.h>
#include <systemd/sd-journal.h>

#include "base/clock.h"
#include "base/journal.h"

#define CATCH_UP_TIMEOUT_USEC (500 * MSEC)
#define MAX_ENTRIES 4096

#define AUTO_JOURNAL AUTO(sd_journal_closep)

static PRINTF(2) void add_match(sd_journal *journal, const char *format, ...)
{
	char match[512];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(match, sizeof(match), format, arguments);
	va_end(arguments);
	sd_journal_add_match(journal, match, 0);
}

/* Once journald has stored the handler's entry, it has also read what was written before the crash. */
static sd_journal *open_when_caught_up(const struct record *record)
{
	sd_journal *journal = NULL;
	if (!record->boot_id || record->state.uptime_usec == UNKNOWN ||
	    sd_journal_open(&journal, SD_JOURNAL_LOCAL_ONLY) < 0)
		return NULL;

	add_match(journal, "CORECATCH_ID=%s", record->id);
	uint64_t deadline_usec = clock_deadline(CATCH_UP_TIMEOUT_USEC);
	while (sd_journal_next(journal) == 0 && clock_monotonic() < deadline_usec && journal_exists())
		clock_sleep(10 * MSEC);
	sd_journal_flush_matches(journal);
	add_match(journal, "_BOOT_ID=%s", record->boot_id);
	return journal;
}

/* The value of one of the current entry's fields, or "". */
static char *entry_field(sd_journal *journal, const char *name)
{
	const void *field;
	size_t length, skipped = strlen(name) + strlen("=");
	if (sd_journal_get_data(journal, name, &field, &length) < 0)
		return text_copy("");
	return must(strndup((const char *)field + skipped, length - skipped));
}

/* Steps back through the entries from the process's lifetime. Gives each one's message, and NULL at the end. */
static char *previous_message(sd_journal *journal, const struct record *record)
{
	uint64_t usec = 0;
	if (sd_journal_previous(journal) <= 0 || sd_journal_get_realtime_usec(journal, &usec) < 0 ||
	    usec + SEC < sub_or_zero(record->received_usec, record->state.uptime_usec))
		return NULL;
	return entry_field(journal, "MESSAGE");
}

char *journal_read_output(const struct record *record, size_t max_bytes)
{
	AUTO_JOURNAL sd_journal *journal = open_when_caught_up(record);
	if (!journal)
		return NULL;
	add_match(journal, "_PID=%" PRIu64, record->pid);
	add_match(journal, "_UID=%" PRIu64, record->uid);
	sd_journal_seek_realtime_usec(journal, add_or_max(record->received_usec, LOGGING_DELAY_USEC));

	AUTO(text_list_free) struct text_list messages = { 0 };
	size_t length = 0;
	for (char *message;
	     messages.count < MAX_ENTRIES && length <= max_bytes && (message = previous_message(journal, record));) {
		*APPEND(messages.items, messages.count) = message;
		length += strlen(message) + 1;
	}

	char *text = must(calloc(length + 1, 1)), *end = text;
	for (size_t i = messages.count; i-- > 0;)
		end = stpcpy(stpcpy(end, messages.items[i]), "\n");
	return text;
}

static bool entry_was_sent_after(sd_journal *journal, uint64_t usec)
{
	AUTO_FREE char *text = entry_field(journal, "_SOURCE_REALTIME_TIMESTAMP");
	uint64_t sent_usec;
	return text_to_number(text, &sent_usec) && sent_usec > usec;
}

bool journal_shows_watchdog(const struct record *record)
{
	const struct cgroup_names *cgroup = &record->cgroup;
	bool may_be_sent = record->signal == SIGABRT || record->sender.uid != UNKNOWN;
	if (!may_be_sent || !text_ends_with(cgroup->user_unit ?: cgroup->unit ?: "", ".service"))
		return false;
	AUTO_JOURNAL sd_journal *journal = open_when_caught_up(record);
	if (!journal)
		return false;

	if (cgroup->user_unit) {
		add_match(journal, "USER_UNIT=%s", cgroup->user_unit);
		add_match(journal, "_UID=%" PRIu64, record->uid);
	} else {
		add_match(journal, "UNIT=%s", cgroup->unit);
		add_match(journal, "_PID=1");
	}
	sd_journal_seek_realtime_usec(journal, add_or_max(record->received_usec, LOGGING_DELAY_USEC));

	/* Only the entries between the unit's last start and the crash count. The others are of other runs. */
	for (size_t count = 0; count < MAX_ENTRIES; count++) {
		AUTO_FREE char *message = previous_message(journal, record);
		if (!message)
			break;
		if (entry_was_sent_after(journal, record->received_usec))
			continue;
		AUTO_FREE char *job = entry_field(journal, "JOB_TYPE");
		if (streq(job, "start"))
			break;
		/* systemd's entry has no ID or field that would tell. */
		if (strstr(message, "Watchdog timeout") || strstr(message, "Watchdog request"))
			return true;
	}
	return false;
}

bool journal_has_entry(const struct record *record, const char *message_id)
{
	AUTO_JOURNAL sd_journal *journal = open_when_caught_up(record);
	if (!journal)
		return false;
	add_match(journal, "CORECATCH_ID=%s", record->id);
	add_match(journal, "MESSAGE_ID=%s", message_id);
	sd_journal_seek_head(journal);
	return sd_journal_next(journal) > 0;
}
