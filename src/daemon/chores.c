/* The limits and the metrics go by the inventory, and so can follow every crash. The others read the store. */
#include "daemon/chores.h"

#include "answer/bug_memory.h"
#include "base/clock.h"
#include "base/log.h"
#include "config/register.h"
#include "daemon/notify/metrics.h"
#include "store/catalog.h"
#include "store/retention/prune.h"

struct chore {
	const char *name;
	int (*run)(struct scheduler *scheduler);
	uint64_t pause_usec; /* at least, between two starts */
	uint64_t period_usec;
	size_t overlap; /* how many earlier runs may still be going when one starts */
};

static void log_eviction(const struct eviction *eviction)
{
	AUTO_FREE char *text = eviction_describe(eviction);
	log_line(LOG_INFO, "Evicting %s.", text);
}

static int check_pruning(const struct scheduler *scheduler, int result)
{
	if (result < 0)
		return log_failure(result, "%s could not be pruned in full", scheduler->store->path);
	return 0;
}

/* A store that is full must still be pruned, so a failure here does not stop that. */
static void adopt_bugs(const struct scheduler *scheduler)
{
	int r = bugs_adopt(scheduler->store);
	if (r < 0)
		log_failure(r, "%s/" BUGS_FOLDER " cannot be made", scheduler->store->path);
}

static int apply_limits(struct scheduler *scheduler)
{
	adopt_bugs(scheduler);
	FOREACH_N(worker, scheduler->workers, scheduler->worker_count) {
		struct stored_crash *crash = inventory_find(&scheduler->inventory, worker->id);
		if (crash && worker->step == &step_hook)
			crash->hook_is_running = true;
	}

	struct pruning pruning = { .report = log_eviction, .compression_is_running = true };
	return check_pruning(scheduler, prune_inventory(&scheduler->inventory, pruning));
}

static int write_metrics(struct scheduler *scheduler)
{
	return metrics_write_file(&scheduler->inventory, pattern_is_registered());
}

static int remove_leftovers(struct scheduler *scheduler)
{
	return check_pruning(scheduler, prune_leftovers(scheduler->store));
}

static int write_index(struct scheduler *scheduler)
{
	catalog_write_index(scheduler->store);
	return 0;
}

static int prune_all(struct scheduler *scheduler)
{
	adopt_bugs(scheduler);
	struct pruning pruning = { .report = log_eviction };
	return check_pruning(scheduler, prune_store(scheduler->store, scheduler->config, pruning));
}

/* Without a watch on the store, the inventory has not seen the pruning. */
static int scan_and_write_metrics(struct scheduler *scheduler)
{
	AUTO(inventory_free) struct inventory inventory;
	inventory_init(&inventory, scheduler->store, scheduler->config);
	int r = inventory_scan(&inventory);
	if (r < 0)
		return log_failure(r, "%s cannot be read", scheduler->store->path);
	return metrics_write_file(&inventory, pattern_is_registered());
}

static const struct chore chore_table[] = {
	/* Files go at once, but each record that says so is synced. The next files need not wait for that. */
	[CHORE_LIMITS] = { "pruning", apply_limits, .pause_usec = 200 * MSEC, .period_usec = 10 * MINUTE,
	                   .overlap = 7 },
	[CHORE_METRICS] = { "metrics", write_metrics, .pause_usec = SEC, .period_usec = MINUTE },
	[CHORE_LEFTOVERS] = { "leftovers", remove_leftovers, .pause_usec = SEC, .period_usec = 10 * MINUTE },
	[CHORE_INDEX] = { "the index", write_index, .pause_usec = 10 * SEC, .period_usec = NEVER },
};

void chores_want_all(struct chores *chores)
{
	chores->is_wanted[CHORE_LIMITS] = chores->is_wanted[CHORE_METRICS] = chores->is_wanted[CHORE_LEFTOVERS] = true;
}

void chores_note_change(struct chores *chores, struct scheduler *scheduler)
{
	chores->is_wanted[CHORE_LIMITS] = chores->is_wanted[CHORE_METRICS] = true;
	scheduler->inventory.unindexed++;
}

static uint64_t advance_one(struct chores *chores, struct scheduler *scheduler, enum chore_kind kind)
{
	const struct chore *chore = &chore_table[kind];
	if (scheduler_running(scheduler, NULL, chore->name) > chore->overlap)
		return NEVER;

	uint64_t due_usec = add_or_max(chores->started_usec[kind], chore->period_usec);
	if (chores->is_wanted[kind] && chores->started_usec[kind] == 0)
		due_usec = DUE_NOW;
	else if (chores->is_wanted[kind])
		due_usec = chores->started_usec[kind] + chore->pause_usec;
	if (clock_monotonic() < due_usec)
		return sub_or_zero(due_usec, clock_monotonic());

	chores->started_usec[kind] = clock_monotonic();
	chores->is_wanted[kind] = false;
	if (kind == CHORE_INDEX)
		scheduler->inventory.unindexed = 0;
	scheduler_start_chore(scheduler, chore->name, chore->run);
	return chore->pause_usec;
}

uint64_t chores_advance(struct chores *chores, struct scheduler *scheduler)
{
	const struct inventory *inventory = &scheduler->inventory;
	chores->is_wanted[CHORE_INDEX] =
		catalog_index_is_old(MIN(inventory->unindexed, inventory->crash_count), inventory->crash_count);
	if (TAKE(scheduler->has_leftovers, false))
		chores->is_wanted[CHORE_LEFTOVERS] = true;

	uint64_t wait_usec = NEVER;
	for (enum chore_kind kind = 0; kind < CHORE_COUNT; kind++)
		wait_usec = MIN(wait_usec, advance_one(chores, scheduler, kind));
	return wait_usec;
}

bool chores_advance_once(struct chores *chores, struct scheduler *scheduler)
{
	if (TAKE(chores->is_wanted[CHORE_LIMITS], false))
		scheduler_start_chore(scheduler, chore_table[CHORE_LIMITS].name, prune_all);
	if (scheduler->worker_count == 0 && TAKE(chores->is_wanted[CHORE_METRICS], false))
		scheduler_start_chore(scheduler, chore_table[CHORE_METRICS].name, scan_and_write_metrics);
	return scheduler->worker_count > 0;
}
