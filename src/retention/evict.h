/* Plans evictions for a real store, and carries them out. */
#pragma once

#include "config/config.h"
#include "policy/eviction.h"
#include "store/records.h"

/* By MaxAge, MaxRecords and MaxUse. */
int evictions_find(struct eviction_plan *plan, const struct store *store, const struct config *config,
                   uint64_t now_usec);
/* Gives the first error, and goes on past it. */
int evictions_apply(const struct eviction_plan *plan, const struct store *store);
/*
 * Evicts for the crash that is being captured, if that would free this much. Says whether it did. Older cores then go
 * for the headroom too.
 */
bool evict_to_make_room(const struct store *store, const struct config *config, const struct record *record,
                        uint64_t bytes, uint64_t headroom_bytes);
/* Removes a crash whole, even one whose record is damaged. -EBUSY while it is being captured. */
int crash_remove(const struct store *store, const char *id);

/* What a folder of the store takes on disk. */
uint64_t folder_disk_bytes(const struct store *store, const char *folder);
/* "the core of ID (3G), to keep the store within MaxUse" */
char *eviction_describe(const struct eviction *eviction);
