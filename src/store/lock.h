/*
 * The store's locks. Each is one byte of a file that is never replaced, so it needs no disk space, and
 * lapses when its holder dies. No wait is endless: a holder may have been stopped.
 */
#pragma once

#include "base/range.h"
#include "store/store.h"

enum lock_kind {
	LOCK_SPACE, /* makes a check and a reservation one step */
	LOCK_BUSY,  /* by crash or file: someone is writing its .partial */
	LOCK_EDIT,  /* by crash: someone is changing its record */
	LOCK_BURST, /* by program */
	LOCK_COUNTERS,
	LOCK_AGES,
	LOCK_DAEMON, /* shared by every daemon that runs */
	LOCK_JOB,    /* by step and crash: a daemon is at it */
	LOCK_BINARY, /* by kept binary: shared until a record names it, exclusive while it is removed */
	LOCK_INDEX,
	LOCK_ROOM,         /* makes a check and a claim of room for a successor one step */
	LOCK_ROOM_CLAIMS,  /* its offsets hold those claims */
	LOCK_DISK_BUFFERS, /* by number: one of the few captures that may have buffers for O_DIRECT */
	LOCK_TRIAL,        /* by the two names below: "register --verify" asks, and the handler answers */
};

#define TRIAL_QUESTION "question"
#define TRIAL_ANSWER "answer"

/* Each kind has so many offsets. Those from LOCK_CLAIMS_OFFSET on belong to the claims of disk space. */
#define LOCK_KIND_BITS 58
#define LOCK_CLAIMS_OFFSET (UINT64_C(1) << 62)
#define LOCK_TIMEOUT_USEC (2 * SEC)

/* Zeroed, it holds nothing. */
struct lock {
	const struct store *store;
	uint64_t offset;
};

/* -EAGAIN if it is still taken after timeout_usec. */
int lock_take(struct lock *lock, const struct store *store, enum lock_kind kind, const char *name,
              uint64_t timeout_usec);
int lock_share(struct lock *lock, const struct store *store, enum lock_kind kind, const char *name,
               uint64_t timeout_usec);
/* hook is NULL for any other step. */
int lock_take_job(struct lock *lock, const struct store *store, const char *step, const char *hook, const char *id,
                  uint64_t timeout_usec);
void lock_release(struct lock *lock);
/* For a user who may not open the lock file. It goes through the kernel's list of all locks, which is slow. */
bool lock_is_held_by_anyone(enum lock_kind kind, const char *name);

/* The lengths of the locks that others hold. */
struct lock_lengths {
	uint64_t total;
	uint64_t capped_total; /* in which none counts for more than the cap */
};
/* Adds those within the range of offsets. */
int lock_sum_lengths(const struct store *store, struct range offsets, uint64_t cap, struct lock_lengths *sum);

/* type is F_WRLCK, F_RDLCK or F_UNLCK. */
int lock_range(const struct store *store, short type, uint64_t offset, uint64_t length);
