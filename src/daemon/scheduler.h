/*
 * Keeps, for each step, the crashes that wait for it, and runs each job in a process of its own.
 *
 * In each queue users take turns, and so do each user's services. Compression and upload have separate queues for
 * cores of up to 32 MiB, up to 512 MiB and beyond. A hook runs for four crashes at once, with four more places for
 * services that have none running. A small crash's journal entry waits up to a minute for those of earlier ones, so
 * that coredumpctl lists them in order.
 */
#pragma once

#include "base/map.h"
#include "daemon/steps.h"

/* The queue of one step. Each hook has its own, so a slow one holds up no other work. */
struct lane {
	const struct step *step;
	const char *hook;
	enum size_class size_class;
	struct map waiting; /* by ID: a struct waiting */
	struct map turns;   /* by user, and by user and service: the number of its last turn */
	uint64_t turn_count;
};

struct worker {
	pid_t pid;
	const struct step *step; /* NULL for a chore */
	enum size_class size_class;
	char *hook, *id, *service;
};

struct scheduler {
	const struct config *config;
	struct store *store;
	bool once;             /* nothing is tried twice */
	uint64_t started_usec; /* a real time */
	struct inventory inventory;
	struct lane *lanes;
	size_t lane_count;
	struct worker *workers;
	size_t worker_count;
	bool failed;        /* some worker did */
	bool has_leftovers; /* some worker was killed, and may have left a partial file */
};

/* Makes the lanes for the config, and reads every record. Running workers go on. */
void scheduler_reset(struct scheduler *scheduler);
/* Reads one record anew. */
void scheduler_consider(struct scheduler *scheduler, const char *id);
/* Lets what has failed be tried again. */
void scheduler_new_pass(struct scheduler *scheduler);
/* Starts what is due, and gives the real time at which more will be, or NEVER. */
uint64_t scheduler_dispatch(struct scheduler *scheduler);
/* Runs work on the whole store in a worker, which has its own copy of the inventory. */
void scheduler_start_chore(struct scheduler *scheduler, const char *name, int (*chore)(struct scheduler *));
/* step is NULL for a chore, whose name is then given. */
size_t scheduler_running(const struct scheduler *scheduler, const struct step *step, const char *name);
void scheduler_reap(struct scheduler *scheduler);
/* Ends the workers. */
void scheduler_free(struct scheduler *scheduler);
