/* After an early release the old memory stays charged while the successor fills its own. This keeps room for both. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "store/store.h"
#include "transfer/early_checks.h"

/* Only looks whether the successor would fit, beside what other handlers have claimed. */
enum hold_reason early_room_check(const struct early_permit *permit, const struct store *store);
/* Claims that room if it is there. memory_claims_release() gives it back. */
enum hold_reason early_room_claim(const struct early_permit *permit, const struct store *store);

/* A thread that calls give_up, once, if the room runs short all the same. Set the first three members. */
struct room_watch {
	const struct early_permit *permit;
	void (*give_up)(void *context);
	void *context;

	atomic_bool ran_short;
	bool is_running;
	pthread_t thread;
	sem_t stop;
};

int room_watch_start(struct room_watch *watch);
void room_watch_stop(struct room_watch *watch);
