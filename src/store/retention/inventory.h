/*
 * What eviction and the metrics need to know of every crash. The daemon keeps one up to date record by record, so a
 * crash does not make it read the store.
 */
#pragma once

#include "base/json.h"
#include "base/map.h"
#include "config/config.h"
#include "store/records.h"
#include "store/retention/eviction.h"

struct inventory {
	const struct store *store;
	const struct config *config;
	struct stored_crash *crashes;
	size_t crash_count;
	struct map places;   /* by ID: the index of a crash */
	struct map binaries; /* by name: a struct stored_binary */
	int binaries_fd;
	size_t unreadable, unindexed; /* as the scan found them */
};

void inventory_init(struct inventory *inventory, const struct store *store, const struct config *config);
/* Notes every record of the store. */
int inventory_scan(struct inventory *inventory);
/* Adds a summary, in place of any earlier one. It may bring the record in line with the files. */
void inventory_note(struct inventory *inventory, struct record *record);
/* NULL if it has none of that ID. */
struct stored_crash *inventory_find(const struct inventory *inventory, const char *id);
void inventory_forget(struct inventory *inventory, const char *id);
/* Once anything is planned with it, the inventory can only be freed. */
struct eviction_plan inventory_start_plan(const struct inventory *inventory);
void inventory_free(struct inventory *inventory);

struct owner record_owner(const struct record *record);
