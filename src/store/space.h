/*
 * The floor and claims. Room is free space, less the floor and what others have claimed. A claim is a
 * promise of bytes that the filesystem does not count as used yet, and shrinks as they come to be.
 */
#pragma once

#include "base/range.h"
#include "store/store.h"

struct space {
	uint64_t total_bytes, free_bytes, floor_bytes;
	uint64_t claimed_bytes; /* by others */
	uint64_t room_bytes;    /* UNLIMITED where the filesystem gives no figures */
};

int space_measure(const struct store *store, struct space *ret);
/* Whether any other writer has a claim. */
bool space_is_contested(const struct store *store);
/* The room that a claim for this many bytes takes, with their extent maps. */
uint64_t space_needed(uint64_t bytes);

/* 1 if the bytes are now this handle's, 0 if they are not to be had, or -errno. */
int space_claim(struct store *store, uint64_t bytes, struct space *ret);

/* The ranges of a file that are to be written next. */
struct admission {
	int fd;
	const struct range *ranges;
	size_t count;
	bool preallocate;          /* cleared when the filesystem turns out to lack it */
	uint64_t spare_bytes;      /* left for others when the claim has to grow */
	uint64_t unreserved_bytes; /* result: hand these to space_settle() once they are written */
};

/* Checks the floor and reserves, in one step. 1 if the ranges may be written, 0 if not, or -errno. */
int space_admit(struct store *store, struct admission *admission);
void space_settle(struct store *store, uint64_t bytes);
/* Gives back what is claimed but was never admitted. */
void space_release(struct store *store);
/* On btrfs, waits until the figures show what was written and removed. While a process is held, only at the floor. */
void space_catch_up(struct store *store);
