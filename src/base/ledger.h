/*
 * Locks on bytes of a file, and a ledger that is made of them. Neither takes any room on a disk, and both lapse with
 * the descriptor that holds them, so a program that is killed leaves nothing claimed.
 */
#pragma once

#include "base/range.h"

/* Zeroed, it holds nothing. */
struct lock {
	const int *fd;
	uint64_t offset;
};

/* type is F_WRLCK or F_RDLCK. -EAGAIN if it is still taken after timeout_usec: its holder may have been stopped. */
int lock_byte(struct lock *lock, const int *fd, short type, uint64_t offset, uint64_t timeout_usec);
void lock_release(struct lock *lock);

/* A row of slots. Each claimant locks the start of one, and the length of that lock is the amount that it claims. */
struct ledger {
	int fd;
	uint64_t first_offset, slot_count, slot_length;
};

/* Zeroed, it claims nothing. */
struct claim {
	uint64_t slot_offset, amount;
};

struct claim_totals {
	uint64_t total;
	uint64_t capped_total; /* in which none counts for more than the cap */
};

int ledger_set_claim(struct ledger ledger, struct claim *claim, uint64_t amount);
/* Of the claims that others have made. A ledger that is not open has none. */
int ledger_sum(struct ledger ledger, uint64_t cap, struct claim_totals *ret);
