/* The history of a bug, in words. */
#include "answer/history.h"

#include "base/clock.h"

#define MAX_VERSION_LENGTH 24

/* A binary may say anything of itself, and the label stands among our own words. Without "w" or "/" it can be no link.
 */
static bool is_plain(const char *text, const char *characters, size_t max_length)
{
	return !is_empty(text) && !text[strspn(text, characters)] && strlen(text) <= max_length;
}

struct label build_label(const struct record *record)
{
	struct label label = { "" };
	const char *id = record_build_id(record);
	if (!is_plain(id, HEX_DIGITS, SIZE_MAX))
		return label;
	if (id == record->script_id)
		snprintf(label.text, sizeof(label.text), "script %.12s", id);
	else if (is_plain(record->version, HEX_DIGITS "ghijklmnopqrstuvxyz.:+~-", MAX_VERSION_LENGTH))
		snprintf(label.text, sizeof(label.text), "%s, build ID %.12s", record->version, id);
	else
		snprintf(label.text, sizeof(label.text), "build ID %.12s", id);
	return label;
}

char *history_describe(const struct history *history, const struct record *record)
{
	if (!record->signature || history->count == 0)
		return NULL;
	char *text = text_copy("1 time");
	if (history->count > 1)
		text_set(&text, "%" PRIu64 " times since %s", history->count,
		         time_label_local(history->first_usec).text);

	if (record_build(record) == 0 || history->first_build == 0)
		return text;
	if (record_build(record) == history->first_build)
		text_append(&text, ", first in this build");
	else
		text_append(&text, ", first in another build (%s)",
		            *history->first_build_name.text ? history->first_build_name.text : "unknown");
	return text;
}

char *history_describe_state(const struct history *history)
{
	if (!*history->state.text)
		return NULL;
	char *text = text_format("marked %s at %s", history->state.text, time_label_local(history->marked_usec).text);
	if (history->has_regressed)
		text_append(&text, ", but it has come back in a later build");
	if (*history->note)
		text_append(&text, ": %s", history->note);
	return text;
}
