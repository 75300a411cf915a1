/* One whole round of keeping the store in order. */
#include "retention/prune.h"

#include "base/clock.h"
#include "retention/orphans.h"
#include "store/burst.h"
#include "store/catalog.h"

static void note_missing_files(struct record **record, void *store)
{
	if (!crash_refresh(store, *record))
		return;
	AUTO(edit_end) struct edit edit;
	if (edit_begin(&edit, store, (*record)->id) >= 0 && crash_refresh(store, edit.record))
		edit_save(&edit);
}

static int remove_leftovers(const struct store *store)
{
	struct catalog_visit visit = {
		.part = RECORD_BRIEF,
		.quiet = true,
		.callback = note_missing_files,
		.context = (void *)store,
	};
	burst_remove_expired(store, clock_realtime());
	int r = orphans_remove_from_crashes(store);
	if (r < 0)
		return r;
	r = catalog_each(store, &visit);
	if (r < 0)
		return r;
	return orphans_remove_from_binaries(store);
}

static int apply_limits(const struct store *store, const struct config *config,
                        void (*report)(const struct eviction *eviction))
{
	AUTO(eviction_plan_free) struct eviction_plan plan = { 0 };
	int r = evictions_find(&plan, store, config, clock_realtime());
	if (r < 0 || plan.eviction_count == 0)
		return r;

	FOREACH_N(eviction, plan.evictions, plan.eviction_count)
		report(eviction);
	r = evictions_apply(&plan, store);
	if (r < 0)
		return r;
	return orphans_remove_from_binaries(store);
}

int prune_store(const struct store *store, const struct config *config, void (*report)(const struct eviction *eviction))
{
	/* The limits apply even if some leftover could not be removed. */
	int leftovers = remove_leftovers(store);
	int r = apply_limits(store, config, report);
	if (r < 0)
		return r;
	return leftovers;
}
