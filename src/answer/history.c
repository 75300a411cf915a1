/* The history of a bug, as far back as the store's records go. */
#include "answer/history.h"

#include "base/clock.h"

struct sighting sighting_of(const struct record *record)
{
	struct sighting sighting = { .build = record_build(record),
		                     .arrived_usec = record_arrival(record, clock_realtime()) };
	if (record->signature)
		sighting.signature = hash_text(record->signature);
	return sighting;
}

struct history history_start(const struct record *record)
{
	return (struct history){ .own = sighting_of(record), .first = sighting_of(record) };
}

void history_add(struct history *history, struct sighting sighting)
{
	if (sighting.signature != history->own.signature)
		return;
	history->count++;
	if (sighting.arrived_usec != 0 && sighting.arrived_usec < history->first.arrived_usec)
		history->first = sighting;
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
		text_append(&text, ", first in another build");
	return text;
}
