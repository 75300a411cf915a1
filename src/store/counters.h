/* Totals of all crashes ever, kept apart from the records so that they never go down. */
#pragma once

#include "base/json.h"
#include "base/map.h"
#include "store/records.h"

/* One user's programs past this many are counted as "other". */
#define COUNTERS_MAX_PROGRAMS 100
/* The same for services, where one with two programs counts twice. */
#define COUNTERS_MAX_SERVICES 200
/* All users together have so many times as much. */
#define COUNTERS_MAX_SHARES 10
#define COUNTERS_HOLD_BUCKETS 10

extern const uint64_t counters_hold_bounds_usec[COUNTERS_HOLD_BUCKETS];

/*
 * { "crashes": { PROGRAM: { SIGNAL: { OUTCOME: n } } },
 *   "services": { PROGRAM: { SERVICE: { SIGNAL: { OUTCOME: n } } } }, which has those of them that had a service,
 *   "shares": { UID: { "programs": n, "services": n } }, the names that each user has brought,
 *   "novelties": { PROGRAM: { SERVICE: { NOVELTY: n } } },
 *   "oom_kills": { PROGRAM: { SERVICE: n } },
 *   "skipped_hooks": { NAME: n },
 *   "hold": { "count": n, "sum_usec": n, BOUND_USEC: n at most that long }, "recent": [ ID ] }
 */
int counters_load(const struct store *store, json_t **ret);
/* Adds a crash to counters that are in memory, unless it is in them or does not count. */
bool counters_count(json_t *counters, const struct record *record);
/*
 * A handler leaves its record "uncounted", for the daemon or whoever removes it first. This clears that mark, except
 * after a failure that may pass. Counting a recent crash again changes nothing, so it is safe to repeat after a kill.
 */
int counters_add(const struct store *store, struct record *record);
/* The same with one write for all, and it leaves their marks. */
int counters_add_all(const struct store *store, struct record *const *records, size_t record_count);
/* Takes their numbers, by name. */
int counters_add_skipped_hooks(const struct store *store, const struct map *skipped);
