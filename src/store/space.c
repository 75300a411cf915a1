/*
 * The floor and claims.
 *
 * The claims are kept in a ledger (base/ledger.h). A claim is published before the room is checked, and claims are read
 * before the free space. The floor therefore holds without LOCK_SPACE, which only keeps two claimants from both giving
 * way; a holder that is stopped, or starved of CPU as a compression may be, costs the others one short wait.
 */
#include "store/space.h"

#include <linux/quota.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/io.h"
#include "store/lock.h"

#define SLOT_BYTES (UINT64_C(1) << 48)
#define SLOT_COUNT UINT64_C(16383)
#define SPACE_LOCK_TIMEOUT_USEC (10 * MSEC)
#define LATE_FIGURES_TIMEOUT_USEC (10 * SEC)
/* For records and the filesystem's own blocks. A claim leaves all of it, and a claimed chunk half. */
#define MARGIN_BYTES MIB
#define MARGIN_INODES 16
/* Unless the room is for fewer files of a size, no others can take it before the figures show the first. */
#define NEAR_FLOOR_FILES 100
/* A file that outgrows its claim leaves this much, so that the next crash can keep its stacks. */
#define LEFT_FOR_OTHERS_BYTES (2 * MIB)

static void measure_inodes(const struct statfs *fs, struct space *space)
{
	if (fs->f_files == 0 || fs->f_blocks == 0) {
		space->free_inodes = space->room_inodes = UNLIMITED;
		return;
	}
	double share = MIN((double)space->floor_bytes / space->total_bytes, 0.1);
	space->free_inodes = fs->f_ffree;
	space->floor_inodes = (uint64_t)(share * fs->f_files) + MARGIN_INODES;
	space->room_inodes = sub_or_zero(space->free_inodes, space->floor_inodes);
}

/* What is left of one of our quotas. A soft limit becomes a hard one in time. Linux 5.14 has the call. */
static uint64_t quota_left_bytes(const struct store *store, int type, unsigned id)
{
	struct if_dqblk quota = { 0 };
	if (syscall(SYS_quotactl_fd, store->crashes_fd, QCMD((unsigned)Q_GETQUOTA, type), id, &quota) < 0)
		return UNLIMITED;
	uint64_t blocks = quota.dqb_bsoftlimit ?: quota.dqb_bhardlimit;
	if (blocks == 0)
		return UNLIMITED;
	return sub_or_zero(blocks * QIF_DQBLKSIZE, quota.dqb_curspace);
}

static struct ledger ledger_of(const struct store *store)
{
	return (struct ledger){ .fd = store->lock_fd,
		                .first_offset = LOCK_CLAIMS_OFFSET,
		                .slot_count = SLOT_COUNT,
		                .slot_length = SLOT_BYTES };
}

/* A chunk of each claim is what its holder may be writing just now. */
static int measure(const struct store *store, uint64_t chunk_bytes, struct space *ret, uint64_t *ret_next_chunks_bytes)
{
	struct claim_totals claims;
	int r = ledger_sum(ledger_of(store), chunk_bytes, &claims);
	if (r < 0)
		return r;

	/* Project quotas show only on a folder, and f_bfree would count root's reserve. */
	struct statfs fs;
	if (TEMP_FAILURE_RETRY(fstatfs(store->crashes_fd, &fs)) < 0)
		return last_error();

	uint64_t block_bytes = fs.f_frsize ?: fs.f_bsize;
	struct space space = { .total_bytes = fs.f_blocks * block_bytes,
		               .free_bytes = fs.f_bavail * block_bytes,
		               .claimed_bytes = claims.total };
	space.floor_bytes = disk_size_bytes(store->keep_free, space.total_bytes);

	/* fstatfs() shows no quota of a user or a group. The floor is for others' sake, and so is not kept within one.
	 */
	uint64_t quota_bytes =
		MIN(quota_left_bytes(store, USRQUOTA, geteuid()), quota_left_bytes(store, GRPQUOTA, getegid()));
	space.is_under_quota = add_or_max(quota_bytes, space.floor_bytes) < space.free_bytes;
	if (space.is_under_quota)
		space.free_bytes = quota_bytes + space.floor_bytes;
	space.room_bytes = sub_or_zero(space.free_bytes,
	                               space.floor_bytes + MARGIN_BYTES + space.claimed_bytes + store->unseen_bytes);
	if (fs.f_blocks == 0)
		space.free_bytes = space.room_bytes = UNLIMITED;
	measure_inodes(&fs, &space);
	*ret = space;
	*ret_next_chunks_bytes = claims.capped_total;
	return 0;
}

int space_measure(const struct store *store, struct space *ret)
{
	return measure(store, 0, ret, &(uint64_t){ 0 });
}

static int publish(struct store *store, uint64_t bytes)
{
	return ledger_set_claim(ledger_of(store), &store->claim, bytes);
}

static void lock_space(struct store *store, struct lock *lock)
{
	/* Once a wait has been in vain, later calls only try. */
	uint64_t timeout_usec = SPACE_LOCK_TIMEOUT_USEC;
	if (store->space_lock_is_stuck)
		timeout_usec = 0;
	store->space_lock_is_stuck = lock_take(lock, store, LOCK_SPACE, "", timeout_usec) < 0;
}

/* Sets the part of the claim that is yet to be admitted, if that leaves spare_bytes of room. */
static int grow_claim(struct store *store, uint64_t bytes, uint64_t spare_bytes, struct space *ret)
{
	/* The first look keeps a claim that cannot be met from standing in another's way, even for a moment. */
	uint64_t before = store->claim.amount, wanted_bytes = add_or_max(bytes, spare_bytes);
	int r = space_measure(store, ret);
	if (r < 0)
		return r;
	if (ret->room_bytes < wanted_bytes)
		return WRITE_AT_FLOOR;

	r = publish(store, add_or_max(store->unseen_bytes, bytes));
	if (r == 0)
		r = space_measure(store, ret);
	if (r == 0 && ret->room_bytes < wanted_bytes)
		r = WRITE_AT_FLOOR;
	if (r != 0)
		publish(store, before);
	return r;
}

int space_claim(struct store *store, uint64_t bytes, struct space *ret)
{
	AUTO(lock_release) struct lock lock = { 0 };
	lock_space(store, &lock);
	return grow_claim(store, with_extent_maps(bytes), 0, ret);
}

int space_admit_overhead(struct store *store, uint64_t bytes)
{
	AUTO(lock_release) struct lock lock = { 0 };
	lock_space(store, &lock);

	uint64_t claimed_bytes = sub_or_zero(store->claim.amount, store->unseen_bytes);
	int r = grow_claim(store, claimed_bytes + bytes, LEFT_FOR_OTHERS_BYTES, &(struct space){ 0 });
	if (r == 0)
		store->unseen_bytes += bytes;
	return r;
}

/* Another program may have taken what was claimed. The claimants then share what is left, chunk by chunk. */
static int check_floor(const struct store *store, uint64_t bytes)
{
	struct space space = { 0 };
	uint64_t next_chunks_bytes = 0;
	int r = measure(store, bytes, &space, &next_chunks_bytes);
	if (r < 0)
		return r;

	uint64_t spoken_for = space.floor_bytes + MARGIN_BYTES / 2 + store->unseen_bytes + next_chunks_bytes;
	if (space.free_bytes < spoken_for + bytes)
		return WRITE_AT_FLOOR;
	return 0;
}

static bool is_claimed(const struct store *store, uint64_t bytes)
{
	return store->claim.amount >= store->unseen_bytes + bytes;
}

static int admit(struct store *store, uint64_t bytes)
{
	AUTO(lock_release) struct lock lock = { 0 };
	lock_space(store, &lock);

	int r;
	if (is_claimed(store, bytes))
		r = check_floor(store, bytes);
	else
		r = grow_claim(store, with_extent_maps(bytes), LEFT_FOR_OTHERS_BYTES, &(struct space){ 0 });
	if (r == 0)
		store->unseen_bytes += bytes;
	return r;
}

bool space_is_contested(const struct store *store)
{
	struct space space = { 0 };
	return space_measure(store, &space) >= 0 && space.claimed_bytes > 0;
}

int space_admit(struct store *store, uint64_t bytes)
{
	int r = admit(store, bytes);
	bool had_claim = is_claimed(store, bytes);
	if (r != WRITE_AT_FLOOR || !store->reports_space_late || (!had_claim && store->unseen_bytes == 0))
		return r;

	/*
	 * btrfs and ZFS report free space late. Once they have, those bytes count twice, until their writer syncs and
	 * shrinks its claim. So this writer syncs, and if it has a claim, retries for up to 10 s while the others do
	 * the same.
	 */
	uint64_t deadline_usec = clock_deadline(LATE_FIGURES_TIMEOUT_USEC);
	for (;;) {
		bool may_change = had_claim && space_is_contested(store) && clock_monotonic() < deadline_usec;
		space_catch_up(store);
		r = admit(store, bytes);
		if (r != WRITE_AT_FLOOR || !may_change)
			return r;
		clock_sleep(50 * MSEC);
	}
}

static void forget(struct store *store, uint64_t bytes)
{
	store->unseen_bytes = sub_or_zero(store->unseen_bytes, bytes);
	if (bytes > 0)
		publish(store, sub_or_zero(store->claim.amount, bytes));
}

void space_settle(struct store *store, uint64_t bytes)
{
	if (!store->reports_space_late)
		forget(store, bytes);
}

void space_release(struct store *store)
{
	if (!store->reports_space_late)
		store->unseen_bytes = 0;
	publish(store, store->unseen_bytes);
}

void space_catch_up(struct store *store)
{
	if (!store->reports_space_late || syncfs(store->crashes_fd) < 0)
		return;
	if (store->unseen_bytes > 0)
		clock_sleep(store->lag_usec);
	forget(store, store->unseen_bytes);
}

void space_note_sync(struct store *store)
{
	if (store->lag_usec == 0)
		space_catch_up(store);
}

void space_hand_over(struct store *store)
{
	struct space space;
	if (store->lag_usec > 0 && space_measure(store, &space) >= 0 &&
	    space.room_bytes / NEAR_FLOOR_FILES < store->unseen_bytes)
		space_catch_up(store);
}
