/* The history of a bug, as far back as the store's records go. */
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

struct sighting sighting_of(const struct record *record)
{
	struct sighting sighting = { .build = record_build(record),
		                     .build_name = build_label(record),
		                     .arrived_usec = record_arrival(record, clock_realtime()) };
	if (record->signature)
		sighting.signature = hash_text(record->signature);
	return sighting;
}

struct history history_start(const struct record *record)
{
	return (struct history){ .own = sighting_of(record), .first = sighting_of(record) };
}

bool history_add(struct history *history, struct sighting sighting)
{
	if (sighting.signature != history->own.signature)
		return false;
	history->count++;
	if (sighting.arrived_usec == 0 || sighting.arrived_usec >= history->first.arrived_usec)
		return false;
	history->first = sighting;
	return true;
}

char *history_describe(struct history history)
{
	if (history.own.signature == 0)
		return NULL;
	char *text = text_copy("1 time");
	if (history.count > 1)
		text_set(&text, "%" PRIu64 " times since %s", history.count,
		         time_label_local(history.first.arrived_usec).text);

	if (history.own.build == 0 || history.first.build == 0)
		return text;
	if (history.own.build == history.first.build)
		text_append(&text, ", first in this build");
	else
		text_append(&text, ", first in another build (%s)",
		            *history.first.build_name.text ? history.first.build_name.text : "unknown");
	return text;
}
