/* Keeping the store within MaxAge, MaxRecords and MaxUse, and in order. */
#pragma once

#include "retention/evict.h"
#include "retention/inventory.h"

struct pruning {
	void (*report)(const struct eviction *eviction); /* is told of each that is planned */
	bool is_dry_run;
	bool compression_is_running;
};

/* Applies the limits. It reads no record but those that it evicts from. Gives the number of evictions, or -errno. */
int prune_inventory(const struct inventory *inventory, struct pruning pruning);
/* Removes what nothing refers to, and notes files that were deleted by hand. It reads the whole store. */
int prune_leftovers(const struct store *store);
/* Both, and then writes the index if it is old. Gives what prune_inventory() gives. */
int prune_store(struct store *store, const struct config *config, struct pruning pruning);
