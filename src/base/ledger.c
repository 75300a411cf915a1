/* These are open file description locks, so two handles in one process exclude each other too. */
#include "base/ledger.h"

#include "base/clock.h"

#include <fcntl.h>

static int lock_range(int fd, short type, uint64_t offset, uint64_t length)
{
	struct flock range = { .l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = length };
	if (TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_SETLK, &range)) >= 0)
		return 0;
	if (errno == EACCES) /* which some filesystems give for a lock that is taken */
		return -EAGAIN;
	return last_error();
}

int lock_byte(struct lock *lock, const int *fd, short type, uint64_t offset, uint64_t timeout_usec)
{
	uint64_t deadline_usec = clock_deadline(timeout_usec);
	for (uint64_t pause_usec = 20;; pause_usec = MIN(pause_usec * 2, 2 * MSEC)) {
		int r = lock_range(*fd, type, offset, 1);
		if (r >= 0)
			*lock = (struct lock){ .fd = fd, .offset = offset };
		if (r != -EAGAIN || clock_monotonic() >= deadline_usec)
			return r;
		clock_sleep(pause_usec);
	}
}

void lock_release(struct lock *lock)
{
	if (lock->fd)
		lock_range(*lock->fd, F_UNLCK, lock->offset, 1);
	lock->fd = NULL;
}

static int take_slot(struct ledger ledger, struct claim *claim)
{
	assert(ledger.first_offset > 0);
	for (uint64_t i = 0; i < ledger.slot_count; i++) {
		uint64_t offset = ledger.first_offset + (getpid() + i) % ledger.slot_count * ledger.slot_length;
		int r = lock_range(ledger.fd, F_WRLCK, offset, 1);
		if (r >= 0)
			claim->slot_offset = offset;
		if (r != -EAGAIN)
			return r;
	}
	return -EAGAIN;
}

int ledger_set_claim(struct ledger ledger, struct claim *claim, uint64_t amount)
{
	amount = MIN(amount, ledger.slot_length - 1);
	int r = 0;
	if (claim->slot_offset == 0 && amount > 0)
		r = take_slot(ledger, claim);
	if (r >= 0 && amount > claim->amount)
		r = lock_range(ledger.fd, F_WRLCK, claim->slot_offset, amount);
	else if (r >= 0 && claim->slot_offset != 0)
		r = lock_range(ledger.fd, F_UNLCK, claim->slot_offset + amount, ledger.slot_length - amount);
	if (r < 0)
		return r;

	claim->amount = amount;
	if (amount == 0)
		claim->slot_offset = 0;
	return 0;
}

/* The kernel names any one lock in a range, so this looks on both sides of it. */
static int add_claims(int fd, struct range offsets, uint64_t cap, struct claim_totals *sum)
{
	while (fd >= 0 && range_bytes(offsets) > 0) {
		struct flock found = { .l_type = F_RDLCK, .l_start = offsets.start, .l_len = range_bytes(offsets) };
		if (TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_GETLK, &found)) < 0)
			return last_error();
		if (found.l_type == F_UNLCK || found.l_len == 0)
			break;

		sum->total += found.l_len;
		sum->capped_total += MIN((uint64_t)found.l_len, cap);
		int r = add_claims(fd, (struct range){ .start = offsets.start, .end = found.l_start }, cap, sum);
		if (r < 0)
			return r;
		offsets.start = found.l_start + found.l_len;
	}
	return 0;
}

int ledger_sum(struct ledger ledger, uint64_t cap, struct claim_totals *ret)
{
	struct range offsets = { .start = ledger.first_offset,
		                 .end = ledger.first_offset + ledger.slot_count * ledger.slot_length };
	*ret = (struct claim_totals){ 0 };
	return add_claims(ledger.fd, offsets, cap, ret);
}
