/* How often a bug has been seen in the store, since when, and whether it is new in this build. */
#pragma once

#include "base/units.h"
#include "record/record.h"

/* One crash. The first two are hashes, or 0 if they are not known. */
struct sighting {
	uint64_t signature, build, arrived_usec;
	struct label build_name;
};

struct history {
	struct sighting own, first;
	uint64_t count;
};

/* "1.2-3, build ID 3fa4c2d19b07", or without the version. Empty if it is not known. */
struct label build_label(const struct record *record);
struct sighting sighting_of(const struct record *record);
struct history history_start(const struct record *record);
/* Takes any crash of the store, the record's own too, and counts it if it is of the same bug. Says whether it is the
 * first so far. */
bool history_add(struct history *history, struct sighting sighting);
/* "3 times since TIME, first in this build". NULL for a crash without a signature. */
char *history_describe(struct history history);
