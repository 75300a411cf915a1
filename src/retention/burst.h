/* Burst: a counter of recent full cores for each user, service and program, so that no capture scans the store. */
#pragma once

#include "store/records.h"

/* Whether the program has a core left in its interval. A counter that cannot be kept never costs one. */
bool burst_has_room(const struct store *store, const struct record *record, const struct settings *settings);
/* The same, and counts the core if so. */
bool burst_take(const struct store *store, const struct record *record, const struct settings *settings);
/* For a core that was counted, and then not kept. */
void burst_give_back(const struct store *store, const struct record *record, const struct settings *settings);
/* Removes the counters whose interval is over. */
void burst_remove_expired(const struct store *store, uint64_t now_usec);
