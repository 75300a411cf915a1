/* One whole round of keeping the store in order. */
#include "retention/tidy.h"

#include "base/clock.h"
#include "retention/sweep.h"
#include "store/burst.h"
#include "store/catalog.h"

static void note_missing_files(json_t *record, void *store)
{
	if (!record_drop_missing(store, record))
		return;
	AUTO(edit_end) struct edit edit;
	if (edit_begin(&edit, store, record_id(record)) >= 0 && record_drop_missing(store, edit.record))
		edit_save(&edit);
}

int tidy_store(const struct store *store, const struct config *config, void (*report)(const struct eviction *eviction))
{
	struct catalog_visit visit = { RECORD_BRIEF, .quiet = true, .callback = note_missing_files,
		                       .context = (void *)store };
	int r = sweep_crashes(store);
	if (r >= 0)
		r = catalog_each(store, &visit);
	if (r >= 0)
		r = sweep_binaries(store);
	burst_sweep(store, clock_realtime());

	AUTO(plan_free) struct plan plan = { 0 };
	r = retention_plan(&plan, store, config, clock_realtime()) ?: r;
	FOREACH_N(eviction, plan.evictions, plan.eviction_count)
		report(eviction);
	if (plan.eviction_count == 0)
		return r;
	int evicted = retention_apply(&plan, store) ?: sweep_binaries(store);
	return evicted ?: r;
}
