/*
 * The floor and claims. The floor is KeepFree. Room is free space, less the floor and what others have claimed. A claim
 * is a promise of bytes that the filesystem does not count as used yet, and shrinks as they come to be.
 *
 * A function that asks for space gives 0 if it is granted, WRITE_AT_FLOOR if it is not, or -errno.
 *
 * A claim is a lock on a byte range of the file "lock", so it ends with its holder. 1 MiB stays for records. A quota
 * on root counts as the disk's size. The same share of the inodes stays free as of the bytes, up to 10%, and 16 more.
 *
 * XFS sets aside several blocks for each separate write until it reaches the disk, which writer.c covers. btrfs
 * reports free space late, so a claim is kept until a sync, and a capture that meets the floor beside others retries
 * for up to 10 s. ZFS shows freed space only after some seconds, so an eviction waits up to 20 s for it. ramfs gives
 * no figures, and has no floor.
 */
#pragma once

#include "base/range.h"
#include "base/stream.h"
#include "store/store.h"

struct space {
	uint64_t total_bytes, free_bytes, floor_bytes;
	bool is_under_quota; /* which leaves less than the filesystem does. free_bytes is then the floor and that rest.
	                      */
	uint64_t claimed_bytes; /* by others */
	uint64_t room_bytes;    /* UNLIMITED where the filesystem gives no figures */

	/* The floor holds the same share of the inodes, but a tenth at most. It includes a few for records. */
	uint64_t free_inodes, floor_inodes, room_inodes;
};

int space_measure(const struct store *store, struct space *ret);
/* Whether any other writer has a claim. */
bool space_is_contested(const struct store *store);

/* Claims room for so many bytes of data. ret has the figures that decided. */
int space_claim(struct store *store, uint64_t bytes, struct space *ret);

/* Checks the floor for the next bytes. They are unsettled: pass them to space_settle() once the file takes them. */
int space_admit(struct store *store, uint64_t bytes);
/* Takes bytes from the room, and not from the claim, for the filesystem's own passing needs. They are unsettled too. */
int space_admit_overhead(struct store *store, uint64_t bytes);
void space_settle(struct store *store, uint64_t bytes);
/* Gives back what is claimed but was never admitted. */
void space_release(struct store *store);
/* On btrfs and ZFS, waits until the figures show what was written and removed. While a process is held, only at the
 * floor. */
void space_catch_up(struct store *store);
/* For when a file is on the disk. It catches up only where that takes no waiting. */
void space_note_sync(struct store *store);
/* Before the store is closed, which ends its claim. Near the floor it waits until the figures show the claim's bytes.
 */
void space_hand_over(struct store *store);
