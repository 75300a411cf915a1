/*
 * What stays in the store. Burst bounds how many cores a program gets (burst.h). Beyond that, the inventory sums up
 * every crash (inventory.h), a pure plan says what has to go (eviction.h), and evict.h carries it out. The handler does
 * so when a core lacks room (evict.h). This file does so for MaxAge, MaxRecords and MaxUse, and removes what
 * nothing refers to.
 *
 * Nothing goes on a guess: a limit, a record or a clock that cannot be trusted suspends the deleting that depends on
 * it.
 */
#pragma once

#include "store/retention/evict.h"
#include "store/retention/inventory.h"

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
