/* What is remembered of a crash's bug, and that in words. bug_memory.h finds it. */
#pragma once

#include "base/units.h"
#include "crash/record.h"

#define NOTE_MAX_BYTES 500

/* Zeroed, nothing is known. */
struct history {
	uint64_t count, first_usec;
	uint64_t first_build; /* a hash, as record_build() gives it */
	struct label first_build_name;
	bool came_with_build; /* an earlier one is known to have run without it */

	struct label state; /* empty unless it was marked */
	uint64_t marked_usec;
	bool has_regressed;
	char note[NOTE_MAX_BYTES + 1];
};

/* "1.2-3, build ID 3fa4c2d19b07", or without the version. Empty if it is not known. */
struct label build_label(const struct record *record);
/* "3 times since TIME, first in build ID 3fa4c2d19b07". NULL for a crash without a signature. */
char *history_describe(const struct history *history, const struct record *record);
/* "marked fixed at TIME: NOTE". NULL unless it was marked. */
char *history_describe_state(const struct history *history);
