/* Burst: a counter of recent full cores for each program of each user, so that no capture scans the store. */
#pragma once

#include "store/record.h"

enum burst_action {
	BURST_PEEK = 0,
	BURST_TAKE = 1,
	BURST_RETURN = -1
};

/* Whether the program had a core left in its interval. A counter that cannot be kept never costs one. */
bool burst_count(const struct store *store, const json_t *record, const struct settings *settings, uint64_t now_usec,
                 enum burst_action action);
/* Removes the counters whose interval is over. */
void burst_sweep(const struct store *store, uint64_t now_usec);
