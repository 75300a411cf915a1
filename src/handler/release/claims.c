/* Each limit has a range of the lock file, with a slot for each claimant. A claim's length is its size in MiB. */
#include "handler/release/claims.h"

#include "store/lock.h"

#define SLOT_LENGTH (UINT64_C(1) << 26)
#define SLOT_COUNT UINT64_C(1024)
#define RANGE_LENGTH (SLOT_LENGTH * SLOT_COUNT)
#define ALL_LENGTH (UINT64_C(1) << LOCK_KIND_BITS)
#define FIRST_OFFSET (LOCK_ROOM_CLAIMS * ALL_LENGTH)

/* Two limits that share a range by chance count each other's claims, which errs on the safe side. */
static struct range range_of(uint64_t limit_id)
{
	uint64_t start = FIRST_OFFSET + limit_id % (ALL_LENGTH / RANGE_LENGTH) * RANGE_LENGTH;
	return (struct range){ .start = start, .end = start + RANGE_LENGTH };
}

int claim_publish(const struct store *store, uint64_t limit_id, uint64_t bytes)
{
	uint64_t length = MIN(bytes / MIB + 1, SLOT_LENGTH - 1);
	int r = -EAGAIN;
	for (uint64_t i = 0; i < SLOT_COUNT && r == -EAGAIN; i++) {
		uint64_t slot = (getpid() + i) % SLOT_COUNT;
		r = lock_range(store, F_WRLCK, range_of(limit_id).start + slot * SLOT_LENGTH, length);
	}
	return r;
}

int claims_of_others(const struct store *store, uint64_t limit_id, uint64_t *ret_bytes)
{
	struct lock_lengths claims = { 0 };
	int r = lock_sum_lengths(store, range_of(limit_id), 0, &claims);
	*ret_bytes = claims.total * MIB;
	return r;
}

void claims_release(const struct store *store)
{
	lock_range(store, F_UNLCK, FIRST_OFFSET, ALL_LENGTH);
}
