/* Keeping the store within its limits, and in order. */
#include "store/retention/prune.h"

#include "base/clock.h"
#include "base/io.h"
#include "crash/burst.h"
#include "store/catalog.h"
#include "store/retention/ages.h"
#include "store/retention/orphans.h"
#include "store/space.h"

static void note_missing_files(struct record *record, void *store)
{
	if (!crash_refresh(store, record))
		return;
	AUTO(edit_end) struct edit edit;
	if (edit_begin(&edit, store, record->id) >= 0 && crash_refresh(store, edit.record))
		edit_save(&edit);
}

int prune_leftovers(const struct store *store)
{
	struct catalog_visit visit = {
		.part = RECORD_BRIEF,
		.quiet = true,
		.callback = note_missing_files,
		.context = (void *)store,
	};
	burst_remove_expired(clock_realtime());
	int r = orphans_remove_from_crashes(store);
	if (r < 0)
		return r;
	r = catalog_each(store, &visit);
	if (r < 0)
		return r;
	return orphans_remove_from_binaries(store);
}

static struct store_limits find_limits(const struct config *config, const struct space *space)
{
	struct store_limits limits = { .max_records = UNLIMITED, .max_use_bytes = UNLIMITED };
	if (!(config->suspended_limits & LIMIT_RECORDS))
		limits.max_records = config->settings.max_records;
	if (!(config->suspended_limits & LIMIT_USE))
		limits.max_use_bytes = disk_size_bytes(config->settings.max_use, space->total_bytes ?: UNLIMITED);
	return limits;
}

/* They keep to a bound of their own (answer/symbols/downloads.h), and the crashes have the rest of MaxUse. */
static uint64_t downloads_bytes(const struct store *store)
{
	uint64_t bytes = 0;
	AUTO_DIR DIR *dir = dir_open(store->root_fd, SYMBOLS_FOLDER);
	for (const char *name; dir && (name = dir_next(dir));)
		bytes += file_disk_bytes(dirfd(dir), name);
	return bytes;
}

int prune_inventory(const struct inventory *inventory, struct pruning pruning)
{
	struct space space;
	int r = space_measure(inventory->store, &space);
	if (r < 0)
		return r;
	struct store_limits limits = find_limits(inventory->config, &space);
	if (limits.max_use_bytes != UNLIMITED)
		limits.max_use_bytes = sub_or_zero(limits.max_use_bytes, downloads_bytes(inventory->store));
	limits.compression_is_running = pruning.compression_is_running;

	AUTO(eviction_plan_free) struct eviction_plan plan = inventory_start_plan(inventory);
	if (!(inventory->config->suspended_limits & LIMIT_AGE))
		ages_mark_old(inventory->store, plan.crashes, plan.crash_count);
	eviction_plan_limits(&plan, limits);
	FOREACH_N(eviction, plan.evictions, plan.eviction_count)
		pruning.report(eviction);
	if (pruning.is_dry_run)
		return plan.eviction_count;

	struct eviction_notes notes = { 0 };
	int removed = evictions_remove_files(&plan, inventory->store, inventory->config, 0, &notes);
	int noted = evictions_write_notes(inventory->store, &notes);
	if (removed < 0 || noted < 0)
		return removed ?: noted;
	return plan.eviction_count;
}

int prune_store(struct store *store, const struct config *config, struct pruning pruning)
{
	/* The limits apply even if some leftover could not be removed. */
	int leftovers = 0;
	if (!pruning.is_dry_run)
		leftovers = prune_leftovers(store);

	AUTO(inventory_free) struct inventory inventory;
	inventory_init(&inventory, store, config);
	int r = inventory_scan(&inventory);
	if (r >= 0)
		r = prune_inventory(&inventory, pruning);
	if (!pruning.is_dry_run && catalog_index_is_old(inventory.unindexed, inventory.crash_count))
		catalog_write_index(store);
	if (r >= 0 && leftovers < 0)
		return leftovers;
	return r;
}
