/*
 * The daemon's work on the whole store. Each chore runs in a worker: when it is wanted, and in any case now and
 * then.
 */
#pragma once

#include "daemon/scheduler.h"

enum chore_kind {
	CHORE_LIMITS,
	CHORE_METRICS,
	CHORE_LEFTOVERS,
	CHORE_INDEX,
	CHORE_COUNT
};

struct chores {
	uint64_t started_usec[CHORE_COUNT]; /* monotonic */
	bool is_wanted[CHORE_COUNT];
};

/* After the store was opened. */
void chores_want_all(struct chores *chores);
/* After a crash's record or files have changed. */
void chores_note_change(struct chores *chores, struct scheduler *scheduler);
/* Starts what is due, and gives how long the rest can wait. */
uint64_t chores_advance(struct chores *chores, struct scheduler *scheduler);
/* For --once: starts the next of them, while nothing else runs. False when there is none left. */
bool chores_advance_once(struct chores *chores, struct scheduler *scheduler);
