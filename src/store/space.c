/*
 * The floor and claims.
 *
 * A claim is a lock whose length is the number of bytes, so it is made on a full disk too, and lapses
 * with its holder. A claim is published before the room is checked, and claims are read before the free
 * space. The floor therefore holds without LOCK_SPACE, which only keeps two claimants from both giving
 * way; a holder that is stopped, or starved of CPU as the idle daemon may be, costs the others one short wait.
 */
#include "store/space.h"

#include <sys/vfs.h>

#include "base/clock.h"
#include "base/io.h"
#include "store/lock.h"

#define SLOT_BYTES (UINT64_C(1) << 48)
#define SLOT_COUNT UINT64_C(16383)
#define SPACE_PATIENCE_USEC (10 * MSEC)
#define LAG_PATIENCE_USEC (10 * SEC)
/* For records and the filesystem's own blocks. A claim leaves all of it, and a claimed chunk half. */
#define MARGIN_BYTES MIB
/* Reserving less costs more than it saves. The claim covers such ranges until they are written. */
#define LEAST_RESERVATION_BYTES (64 * KIB)

struct claims {
	uint64_t total_bytes;
	uint64_t next_chunks_bytes; /* what their holders may be writing just now */
};

/* The kernel names any one lock in a range, so look on both sides of it. */
static int sum_claims(const struct store *store, struct range slots, uint64_t chunk_bytes, struct claims *sum)
{
	while (range_bytes(slots) > 0) {
		struct flock found = { .l_type = F_WRLCK, .l_start = slots.start, .l_len = range_bytes(slots) };
		if (TEMP_FAILURE_RETRY(fcntl(store->lock_fd, F_OFD_GETLK, &found)) < 0)
			return last_error();
		if (found.l_type == F_UNLCK || found.l_len == 0)
			break;

		sum->total_bytes += found.l_len;
		sum->next_chunks_bytes += MIN((uint64_t)found.l_len, chunk_bytes);
		int r = sum_claims(store, (struct range){ slots.start, found.l_start }, chunk_bytes, sum);
		if (r < 0)
			return r;
		slots.start = found.l_start + found.l_len;
	}
	return 0;
}

static int measure(const struct store *store, uint64_t chunk_bytes, struct space *ret, struct claims *ret_claims)
{
	struct claims claims = { 0 };
	struct range slots = { LOCK_CLAIMS_OFFSET, LOCK_CLAIMS_OFFSET + SLOT_COUNT * SLOT_BYTES };
	int r = store->lock_fd >= 0 ? sum_claims(store, slots, chunk_bytes, &claims) : 0;
	if (r < 0)
		return r;

	/* Project quotas show only on a folder, and f_bfree would count root's reserve. */
	struct statfs fs;
	if (TEMP_FAILURE_RETRY(fstatfs(store->crashes_fd, &fs)) < 0)
		return last_error();

	uint64_t block_bytes = fs.f_frsize ?: fs.f_bsize;
	struct space space = { fs.f_blocks * block_bytes, fs.f_bavail * block_bytes,
		               .claimed_bytes = claims.total_bytes };
	space.floor_bytes = disk_size_bytes(store->keep_free, space.total_bytes);
	space.room_bytes = sub_or_zero(space.free_bytes,
	                               space.floor_bytes + MARGIN_BYTES + space.claimed_bytes + store->unseen_bytes);
	if (fs.f_blocks == 0)
		space.free_bytes = space.room_bytes = UNLIMITED;
	*ret = space;
	*ret_claims = claims;
	return 0;
}

int space_measure(const struct store *store, struct space *ret)
{
	return measure(store, 0, ret, &(struct claims){ 0 });
}

uint64_t space_needed(uint64_t bytes)
{
	return add_or_max(bytes, bytes / 128);
}

static int find_slot(struct store *store)
{
	for (uint64_t i = 0; i < SLOT_COUNT; i++) {
		uint64_t slot = LOCK_CLAIMS_OFFSET + (getpid() + i) % SLOT_COUNT * SLOT_BYTES;
		int r = lock_range(store, F_WRLCK, slot, 1);
		if (r >= 0)
			store->claim_slot = slot;
		if (r != -EAGAIN)
			return r;
	}
	return -EAGAIN;
}

static int publish(struct store *store, uint64_t bytes)
{
	bytes = MIN(bytes, SLOT_BYTES - 1);
	int r = store->claim_slot || bytes == 0 ? 0 : find_slot(store);
	if (r >= 0 && bytes > store->claim_bytes)
		r = lock_range(store, F_WRLCK, store->claim_slot, bytes);
	else if (r >= 0 && store->claim_slot)
		r = lock_range(store, F_UNLCK, store->claim_slot + bytes, SLOT_BYTES - bytes);
	if (r < 0)
		return r;

	store->claim_bytes = bytes;
	if (bytes == 0)
		store->claim_slot = 0;
	return 0;
}

static void lock_space(struct store *store, struct lock *lock)
{
	store->lock_is_stuck =
		lock_take(lock, store, LOCK_SPACE, "", store->lock_is_stuck ? 0 : SPACE_PATIENCE_USEC) < 0;
}

static int grow_claim(struct store *store, uint64_t bytes, uint64_t spare_bytes, struct space *ret)
{
	/* The first look keeps a claim that cannot be met from standing in another's way, even for a moment. */
	uint64_t before = store->claim_bytes, wanted_bytes = add_or_max(bytes, spare_bytes);
	int r = space_measure(store, ret);
	if (r < 0 || ret->room_bytes < wanted_bytes)
		return r;

	r = publish(store, add_or_max(store->unseen_bytes, bytes));
	if (r >= 0)
		r = space_measure(store, ret);
	if (r >= 0 && ret->room_bytes >= wanted_bytes)
		return 1;
	publish(store, before);
	return r;
}

int space_claim(struct store *store, uint64_t bytes, struct space *ret)
{
	AUTO(lock_release) struct lock lock = { 0 };
	lock_space(store, &lock);
	return grow_claim(store, space_needed(bytes), 0, ret);
}

/* Another program may have taken what was claimed. The claimants then share what is left, chunk by chunk. */
static int check_floor(const struct store *store, uint64_t bytes)
{
	struct space space = { 0 };
	struct claims claims = { 0 };
	int r = measure(store, bytes, &space, &claims);
	if (r < 0)
		return r;
	return space.free_bytes >=
	       space.floor_bytes + MARGIN_BYTES / 2 + store->unseen_bytes + claims.next_chunks_bytes + bytes;
}

/* Gives the bytes that the filesystem has reserved. */
static int64_t preallocate(struct admission *admission)
{
	int64_t reserved = 0;
	FOREACH_N(range, admission->ranges, admission->count) {
		if (!admission->preallocate || range_bytes(*range) < LEAST_RESERVATION_BYTES)
			continue;
		if (TEMP_FAILURE_RETRY(fallocate(admission->fd, 0, range->start, range_bytes(*range))) >= 0)
			reserved += range_bytes(*range);
		else if (errno == EOPNOTSUPP || errno == ENOSYS || errno == EINVAL)
			admission->preallocate = false;
		else
			return last_error();
	}
	return reserved;
}

static int admit(struct store *store, struct admission *admission, uint64_t bytes)
{
	AUTO(lock_release) struct lock lock = { 0 };
	lock_space(store, &lock);

	int r = store->claim_bytes >= store->unseen_bytes + bytes
	                ? check_floor(store, bytes)
	                : grow_claim(store, space_needed(bytes), admission->spare_bytes, &(struct space){ 0 });
	if (r <= 0)
		return r;

	int64_t reserved = preallocate(admission);
	if (reserved < 0)
		return reserved;
	store->unseen_bytes += bytes;
	space_settle(store, reserved);
	admission->unreserved_bytes = bytes - reserved;
	return 1;
}

bool space_is_contested(const struct store *store)
{
	struct space space;
	return space_measure(store, &space) >= 0 && space.claimed_bytes > 0;
}

/*
 * What btrfs has caught up on is counted twice, until its writer knows. This one can find out. Others that are at
 * the floor do so too, or give up and remove their files, so a claim is not broken before they have had time to.
 */
static int admit_after_lag(struct store *store, struct admission *admission, uint64_t bytes)
{
	bool is_claimed = store->claim_bytes >= store->unseen_bytes + bytes;
	if (!is_claimed && store->unseen_bytes == 0)
		return 0;

	for (uint64_t deadline_usec = clock_monotonic() + LAG_PATIENCE_USEC;; clock_sleep(50 * MSEC)) {
		bool may_change = is_claimed && space_is_contested(store) && clock_monotonic() < deadline_usec;
		space_catch_up(store);
		int r = admit(store, admission, bytes);
		if (r != 0 || !may_change)
			return r;
	}
}

int space_admit(struct store *store, struct admission *admission)
{
	uint64_t bytes = ranges_bytes(&(struct ranges){ (struct range *)admission->ranges, admission->count });
	int r = admit(store, admission, bytes);
	return r == 0 && store->lags ? admit_after_lag(store, admission, bytes) : r;
}

static void forget(struct store *store, uint64_t bytes)
{
	store->unseen_bytes = sub_or_zero(store->unseen_bytes, bytes);
	if (bytes > 0)
		publish(store, sub_or_zero(store->claim_bytes, bytes));
}

void space_settle(struct store *store, uint64_t bytes)
{
	if (!store->lags)
		forget(store, bytes);
}

void space_release(struct store *store)
{
	if (!store->lags)
		store->unseen_bytes = 0;
	publish(store, store->unseen_bytes);
}

void space_catch_up(struct store *store)
{
	if (store->lags && syncfs(store->crashes_fd) >= 0)
		forget(store, store->unseen_bytes);
}
