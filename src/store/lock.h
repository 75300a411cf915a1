/*
 * The store's locks. Each is one byte of a file that is never replaced, so it needs no disk space, and
 * lapses when its holder dies. No wait is endless: a holder may have been stopped.
 */
#pragma once

#include "base/ledger.h"
#include "base/range.h"
#include "store/store.h"

/* The numbers are part of the store's format, since machines that share a store may run different releases. */
enum lock_kind {
	LOCK_SPACE, /* makes a check and a reservation one step */
	LOCK_BUSY,  /* by crash or file: someone is writing its .partial */
	LOCK_EDIT,  /* by crash: someone is changing its record */
	LOCK_COUNTERS = 4,
	LOCK_AGES,
	LOCK_DAEMON, /* shared by every daemon that runs */
	LOCK_JOB,    /* by step and crash: a daemon is at it */
	LOCK_BINARY, /* by kept binary: shared until a record names it, exclusive while it is removed */
	LOCK_INDEX,
	LOCK_TRIAL = 13, /* by the two names below: "register --verify" asks, and the handler answers */
};

#define TRIAL_QUESTION "question"
#define TRIAL_ANSWER "answer"

/* Each kind has so many offsets. Those from LOCK_CLAIMS_OFFSET on belong to the claims of disk space. */
#define LOCK_KIND_BITS 58
#define LOCK_CLAIMS_OFFSET (UINT64_C(1) << 62)
#define LOCK_TIMEOUT_USEC (2 * SEC)

/* -EAGAIN if it is still taken after timeout_usec. */
int lock_take(struct lock *lock, const struct store *store, enum lock_kind kind, const char *name,
              uint64_t timeout_usec);
int lock_share(struct lock *lock, const struct store *store, enum lock_kind kind, const char *name,
               uint64_t timeout_usec);
/* hook is NULL for any other step. */
int lock_take_job(struct lock *lock, const struct store *store, const char *step, const char *hook, const char *id,
                  uint64_t timeout_usec);
/* For a user who may not open the lock file. It goes through the kernel's list of all locks, which is slow. */
bool lock_is_held_by_anyone(enum lock_kind kind, const char *name);
