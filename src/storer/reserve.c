/* Makes the plan, and claims the room for it. A core that does not fit steps down: evict, compress, stacks only. */
#include "storer/reserve.h"

#include "base/clock.h"
#include "base/io.h"
#include "store/space.h"

/* Filesystems show freed space a moment later. */
#define FREEING_TIMEOUT_USEC (500 * MSEC)
/* ZFS takes some transaction groups for it. */
#define SLOW_FREEING_TIMEOUT_USEC (20 * SEC)
/* Captures at the same time choose the same files to evict, and then share what that frees. So each evicts more. */
#define HEADROOM_FOR_OTHERS_BYTES (64 * MIB)
#define MAX_EVICTIONS 4

static struct plan reserve_without_evicting(struct situation situation, struct store *store)
{
	/* First as if there were room. Each refusal tells how much there is, and another method may need less. */
	situation.room_bytes = UNLIMITED;
	for (;;) {
		struct plan plan = plan_make(situation);
		struct space space = { 0 };
		/* If the claim cannot be made for an error, the capture goes on: each chunk still checks the floor. */
		if (plan.cause != CAUSE_NONE || space_claim(store, plan.needed_bytes, &space) != WRITE_AT_FLOOR)
			return plan;
		if (situation.room_bytes == 0)
			return plan;
		situation.is_under_quota = space.is_under_quota;
		situation.room_bytes = MIN(space.room_bytes, situation.room_bytes - 1);
	}
}

static bool evict_for(const struct plan *plan, struct store *store, const struct room_request *request)
{
	uint64_t short_bytes = with_extent_maps(plan->needed_bytes) - plan->situation.room_bytes + 256 * KIB;
	struct space space = { 0 };
	if (space_measure(store, &space) >= 0) /* it may be below the floor */
		short_bytes += sub_or_zero(space.floor_bytes + space.claimed_bytes + MIB, space.free_bytes);
	return make_room_for_bytes(request, short_bytes, MIN(space.claimed_bytes, HEADROOM_FOR_OTHERS_BYTES));
}

static struct plan wait_for_room(struct situation situation, struct store *store, bool *ret_was_contested)
{
	space_catch_up(store);
	uint64_t deadline_usec = clock_deadline(FREEING_TIMEOUT_USEC);
	if (store->lag_usec > 0)
		deadline_usec = clock_deadline(SLOW_FREEING_TIMEOUT_USEC);
	for (;;) {
		struct plan plan = reserve_without_evicting(situation, store);
		if (plan.cause == CAUSE_NONE || clock_monotonic() >= deadline_usec)
			return plan;
		if (space_is_contested(store))
			*ret_was_contested = true;
		clock_sleep(10 * MSEC);
	}
}

struct plan reserve_room(struct situation situation, struct store *store, const struct room_request *request)
{
	struct plan plan = reserve_without_evicting(situation, store);
	/* A snapshot can be taken again, and a crash's core cannot. */
	if (plan.situation.is_snapshot)
		return plan;

	/*
	 * Deleted files may free no space, as when a debugger has them open or the filesystem's own snapshot keeps
	 * them. Evicting more would then delete more in vain. So it is repeated only if another capture took the room.
	 */
	bool was_contested = true;
	for (int i = 0; i < MAX_EVICTIONS && plan.cause == CAUSE_NO_ROOM && was_contested; i++) {
		if (!evict_for(&plan, store, request))
			break;
		was_contested = false;
		plan = wait_for_room(plan.situation, store, &was_contested);
	}
	return plan;
}
