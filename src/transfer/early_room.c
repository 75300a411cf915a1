/* Claiming memory for a successor, and watching it. */
#include "transfer/early_room.h"

#include "base/clock.h"
#include "base/thread.h"
#include "store/lock.h"
#include "store/memory_claims.h"

#define CLAIM_LOCK_TIMEOUT_USEC (10 * MSEC)
#define MIN_RESERVE_BYTES (16 * MIB)
#define MAX_RESERVE_BYTES (256 * MIB)
/* The watch looks again before a successor that allocates this fast could have used the room up. */
#define FASTEST_BYTES_PER_USEC 16000
#define MIN_PAUSE_USEC MSEC
#define MAX_PAUSE_USEC (100 * MSEC)

/* With less room than this the old memory is given up. It lasts while the watch notices that, and the kernel frees. */
static uint64_t reserve_bytes(const struct memory_limit *limit)
{
	return MIN(MAX(limit->bytes / 16, MIN_RESERVE_BYTES), MAX_RESERVE_BYTES);
}

enum hold_reason early_room_check(const struct early_permit *permit, const struct store *store)
{
	FOREACH_N(limit, permit->limits.items, permit->limits.count) {
		/* The claims are read first. One that has ended by then has also freed its memory. */
		uint64_t claimed_bytes = 0, room_bytes = 0;
		if (memory_claims_of_others(store, limit->cgroup_id, &claimed_bytes) < 0 ||
		    memory_limit_room(limit, &room_bytes) < 0)
			return HOLD_MEMORY_UNKNOWN;
		if (room_bytes >= claimed_bytes + permit->successor_bytes + reserve_bytes(limit))
			continue;
		if (limit->cgroup_id == 0)
			return HOLD_MACHINE_MEMORY;
		return HOLD_CGROUP_MEMORY;
	}
	return HOLD_NONE;
}

/*
 * The claim is published before the room is checked, so two handlers never count the same room. The lock only keeps
 * both from giving way, and is therefore not waited for long.
 */
enum hold_reason early_room_claim(const struct early_permit *permit, const struct store *store)
{
	AUTO(lock_release) struct lock lock = { 0 };
	lock_take(&lock, store, LOCK_MEMORY, "", CLAIM_LOCK_TIMEOUT_USEC);

	enum hold_reason reason = HOLD_NONE;
	const struct memory_limit *last = NULL;
	FOREACH_N(limit, permit->limits.items, permit->limits.count) {
		bool is_claimed = last && last->cgroup_id == limit->cgroup_id; /* a cgroup can have two limits */
		if (!is_claimed && memory_claim_publish(store, limit->cgroup_id, permit->successor_bytes) < 0)
			reason = HOLD_MEMORY_UNKNOWN;
		last = limit;
	}
	if (reason == HOLD_NONE)
		reason = early_room_check(permit, store);
	if (reason != HOLD_NONE)
		memory_claims_release(store);
	return reason;
}

/* The least room above a reserve. A cgroup that has been removed limits nobody any more. */
static uint64_t spare_bytes(const struct memory_limits *limits)
{
	uint64_t least = UNLIMITED;
	FOREACH_N(limit, limits->items, limits->count) {
		uint64_t room_bytes = 0;
		if (memory_limit_room(limit, &room_bytes) >= 0)
			least = MIN(least, sub_or_zero(room_bytes, reserve_bytes(limit)));
	}
	return least;
}

static void *watch_room(void *argument)
{
	struct room_watch *watch = argument;
	for (uint64_t bytes; (bytes = spare_bytes(&watch->permit->limits)) > 0;) {
		uint64_t usec =
			clock_deadline(MIN(MAX(bytes / FASTEST_BYTES_PER_USEC, MIN_PAUSE_USEC), MAX_PAUSE_USEC));
		struct timespec until = { .tv_sec = usec / SEC, .tv_nsec = usec % SEC * 1000 };
		if (sem_clockwait(&watch->stop, CLOCK_MONOTONIC, &until) == 0)
			return NULL;
	}
	watch->ran_short = true;
	watch->give_up(watch->context);
	return NULL;
}

int room_watch_start(struct room_watch *watch)
{
	sem_init(&watch->stop, 0, 0);
	int r = thread_start(&watch->thread, watch_room, watch);
	watch->is_running = r >= 0;
	return r;
}

void room_watch_stop(struct room_watch *watch)
{
	if (!TAKE(watch->is_running, false))
		return;
	sem_post(&watch->stop);
	pthread_join(watch->thread, NULL);
	sem_destroy(&watch->stop);
}
