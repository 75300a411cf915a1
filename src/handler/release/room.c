/* Claiming room for a successor, and watching it. */
#include "handler/release/room.h"

#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/thread.h"
#include "handler/release/claims.h"
#include "handler/release/departures.h"
#include "store/lock.h"

#define CLAIM_LOCK_TIMEOUT_USEC (10 * MSEC)
#define MIN_RESERVE_BYTES (16 * MIB)
#define MAX_RESERVE_BYTES (256 * MIB)
/* The watch looks again before a successor that allocates this fast could have used the room up. */
#define FASTEST_BYTES_PER_USEC 16000
#define MIN_PAUSE_USEC MSEC
#define MAX_PAUSE_USEC (100 * MSEC)

static const enum hold_reason reason_by_kind[] = {
	[LIMIT_MACHINE] = HOLD_MACHINE_MEMORY,
	[LIMIT_CGROUP] = HOLD_CGROUP_MEMORY,
	[LIMIT_COMMIT] = HOLD_COMMIT_LIMIT,
	[LIMIT_FILESYSTEM] = HOLD_FILE_SPACE,
};

/* Only the want of memory gets a program killed. */
static bool is_memory(const struct room_limit *limit)
{
	return limit->kind == LIMIT_MACHINE || limit->kind == LIMIT_CGROUP;
}

/* With less room than this the old memory is given up. It lasts while the watch notices that, and the kernel frees. */
static uint64_t reserve_bytes(const struct room_limit *limit)
{
	if (!is_memory(limit))
		return 0;
	return MIN(MAX(limit->bytes / 16, MIN_RESERVE_BYTES), MAX_RESERVE_BYTES);
}

/* Device numbers would miss an overlay or a subvolume. Two filesystems of the very same size only cost some room. */
static bool may_hold_the_store(const struct room_limit *limit, const struct store *store)
{
	struct statvfs ours, theirs;
	if (limit->kind != LIMIT_FILESYSTEM)
		return false;
	return fstatvfs(store->crashes_fd, &ours) < 0 || fstatvfs(limit->fd, &theirs) < 0 ||
	       ours.f_blocks == theirs.f_blocks;
}

/* Under a limit of memory. Page cache does not count. */
static uint64_t used_bytes(const struct room_limit *limit, struct room room)
{
	return sub_or_zero(limit->bytes, add_or_max(room.bytes, room.dirty_bytes));
}

struct shortage room_check(const struct limits *limits, const struct store *store, uint64_t core_bytes)
{
	FOREACH_N(limit, limits->items, limits->count) {
		/* The claims are read first. One that has ended by then has also freed its memory. */
		uint64_t taken_bytes = 0;
		struct room room;
		if (claims_of_others(store, limit->id, &taken_bytes) < 0 || limit_measure(limit, &room) < 0)
			return (struct shortage){ .reason = HOLD_ROOM_UNKNOWN };
		if (is_memory(limit))
			taken_bytes += departures_awaited_bytes(store, limit->id, used_bytes(limit, room));
		if (may_hold_the_store(limit, store))
			taken_bytes += core_bytes;
		if (room.bytes < taken_bytes + limit->needed_bytes + reserve_bytes(limit))
			return (struct shortage){ reason_by_kind[limit->kind], limit->needed_bytes };
	}
	return (struct shortage){ .reason = HOLD_NONE };
}

static bool publish_claims(const struct limits *limits, const struct store *store)
{
	const struct room_limit *last = NULL;
	FOREACH_N(limit, limits->items, limits->count) {
		bool is_claimed = last && last->id == limit->id; /* a cgroup can have two limits */
		if (!is_claimed && claim_publish(store, limit->id, limit->needed_bytes) < 0)
			return false;
		last = limit;
	}
	return true;
}

/*
 * The claim is published before the room is checked, so two handlers never count the same room. The lock only keeps
 * both from giving way, and is therefore not waited for long.
 */
enum hold_reason room_claim(const struct limits *limits, const struct store *store, uint64_t core_bytes)
{
	AUTO(lock_release) struct lock lock = { 0 };
	lock_take(&lock, store, LOCK_ROOM, "", CLAIM_LOCK_TIMEOUT_USEC);

	enum hold_reason reason = HOLD_ROOM_UNKNOWN;
	if (publish_claims(limits, store))
		reason = room_check(limits, store, core_bytes).reason;
	if (reason != HOLD_NONE)
		claims_release(store);
	return reason;
}

void room_keep_for_successor(const struct process *process, const struct store *store)
{
	uint64_t freed_bytes = process_status_bytes(process, "RssAnon:") + process_status_bytes(process, "VmSwap:") +
	                       process_status_bytes(process, "RssShmem:") + process_status_bytes(process, "VmPTE:");
	if (freed_bytes < EARLY_THRESHOLD_BYTES)
		return;

	AUTO(limits_close) struct limits limits = { 0 };
	limits_add_memory_of(&limits, process->dir_fd, freed_bytes);
	const struct room_limit *last = NULL;
	FOREACH_N(limit, limits.items, limits.count) {
		bool is_noted = last && last->id == limit->id; /* a cgroup can have two limits */
		last = limit;

		/* What other handlers keep in memory will go with them. Their claims are at least as large. */
		uint64_t claimed_bytes = 0;
		struct room room;
		if (!is_noted && claims_of_others(store, limit->id, &claimed_bytes) >= 0 &&
		    limit_measure(limit, &room) >= 0)
			departures_add(store, limit->id, sub_or_zero(used_bytes(limit, room), claimed_bytes),
			               freed_bytes);
	}
}

/* The least memory above a reserve. A cgroup that has been removed limits nobody any more. */
static uint64_t spare_bytes(const struct limits *limits)
{
	uint64_t least = UNLIMITED;
	FOREACH_N(limit, limits->items, limits->count) {
		struct room room;
		if (is_memory(limit) && limit_measure(limit, &room) >= 0)
			least = MIN(least, sub_or_zero(add_or_max(room.bytes, room.dirty_bytes), reserve_bytes(limit)));
	}
	return least;
}

static void *watch_room(void *argument)
{
	struct room_watch *watch = argument;
	for (uint64_t bytes; (bytes = spare_bytes(watch->limits)) > 0;) {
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
