/* After an early release the old address space stays while the successor fills its own. This keeps room for both. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "handler/release/limits.h"
#include "handler/release/reasons.h"
#include "store/store.h"

/* What stands in the way of a second copy. */
struct shortage {
	enum hold_reason reason; /* HOLD_NONE if nothing does */
	uint64_t needed_bytes;
};

/* Looks whether the successor would fit, beside other successors and the core that is still to come. */
struct shortage room_check(const struct limits *limits, const struct store *store, uint64_t core_bytes);
/* Claims that room if it is there. claims_release() gives it back. */
enum hold_reason room_claim(const struct limits *limits, const struct store *store, uint64_t core_bytes);
/* Before a crashed process goes, in whatever way: keeps other handlers from counting its memory as free afterwards. */
void room_keep_for_successor(const struct process *process, const struct store *store);

/* A thread that calls give_up, once, if memory runs short all the same. Set the first three members. */
struct room_watch {
	const struct limits *limits;
	void (*give_up)(void *context);
	void *context;

	atomic_bool ran_short;
	bool is_running;
	pthread_t thread;
	sem_t stop;
};

int room_watch_start(struct room_watch *watch);
void room_watch_stop(struct room_watch *watch);
