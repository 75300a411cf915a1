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
	const char *id = record_build_id(record), *part = NULL;
	if (record->code_ids.count > 0 && is_plain(record->code_ids.items[0], HEX_DIGITS, SIZE_MAX))
		part = record->code_ids.items[0];
	if (!is_plain(id, HEX_DIGITS, SIZE_MAX))
		id = TAKE(part, NULL);
	if (!id)
		return label;

	if (id == record->script_id)
		snprintf(label.text, sizeof(label.text), "script %.12s", id);
	else if (is_plain(record->version, HEX_DIGITS "ghijklmnopqrstuvxyz.:+~-", MAX_VERSION_LENGTH))
		snprintf(label.text, sizeof(label.text), "%s, build ID %.12s", record->version, id);
	else
		snprintf(label.text, sizeof(label.text), "build ID %.12s", id);
	if (part)
		snprintf(strchr(label.text, '\0'), sizeof(label.text) - strlen(label.text), " with %.8s", part);
	return label;
}

char *history_describe(const struct history *history, const struct record *record)
{
	if ((!record->signature && record->kind != KIND_OOM) || history->count == 0)
		return NULL;
	char *text = text_copy("1 time");
	if (history->count > 1)
		text_set(&text, "%" PRIu64 " times since %s", history->count,
		         time_label_local(history->first_usec).text);

	if (*history->first_build_name.text)
		text_append(&text, ", %s in %s", history->came_with_build ? "new" : "first",
		            history->first_build_name.text);
	if (history->first_build != 0 && record_build(record) != 0 && record_build(record) != history->first_build)
		text_append(&text, ", and now in another build");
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
