/* Eviction for a crash that is being captured. */
#include "store/retention/make_room.h"

#include "base/clock.h"
#include "store/retention/inventory.h"
#include "store/space.h"

/* For a record, a core, stacks and some binaries. */
#define INODES_OF_A_CRASH 16
/* For a record, and the one that replaces it. */
#define INODES_OF_A_RECORD 4

static bool take_inventory(struct inventory *inventory, const struct room_request *request)
{
	inventory_init(inventory, request->store, request->config);
	if ((request->config->suspended_limits & LIMIT_FLOOR) || inventory_scan(inventory) < 0)
		return false;
	inventory_forget(inventory, request->record->id);
	return true;
}

bool make_room_for_bytes(const struct room_request *request, uint64_t bytes, uint64_t headroom_bytes)
{
	uint64_t start_usec = clock_realtime();
	AUTO(inventory_free) struct inventory inventory;
	if (!take_inventory(&inventory, request))
		return false;

	AUTO(eviction_plan_free) struct eviction_plan plan = inventory_start_plan(&inventory);
	if (!eviction_plan_room(&plan, bytes, record_owner(request->record)))
		return false;
	eviction_plan_headroom(&plan, headroom_bytes);
	evictions_remove_files(&plan, request->store, request->config, start_usec, request->notes);
	return true;
}

static bool free_inodes(const struct room_request *request, uint64_t count)
{
	AUTO(inventory_free) struct inventory inventory;
	if (count == 0 || !take_inventory(&inventory, request))
		return false;

	AUTO(eviction_plan_free) struct eviction_plan plan = inventory_start_plan(&inventory);
	if (!eviction_plan_inodes(&plan, count, record_owner(request->record)))
		return false;
	evictions_remove_files(&plan, request->store, request->config, 0, request->notes);
	return true;
}

void make_room_for_files(const struct room_request *request)
{
	struct space space;
	if (space_measure(request->store, &space) < 0 || space.room_inodes >= INODES_OF_A_CRASH)
		return;

	/* If other programs have taken too many for that, there is at least to be a record. */
	if (!free_inodes(request, space.floor_inodes + INODES_OF_A_CRASH - space.free_inodes))
		free_inodes(request, sub_or_zero(INODES_OF_A_RECORD, space.free_inodes));
}
