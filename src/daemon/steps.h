/*
 * The work that follows a capture. The records are the queue: each step tells from a record alone whether it is due,
 * can be repeated safely, and is counted in the record before it starts.
 */
#pragma once

#include "config/config.h"
#include "store/records.h"

#define STEP_MAX_ATTEMPTS 3
#define DUE_NOW 0
#define NEVER UNLIMITED

struct job {
	struct store *store;
	const struct config *config;
	const char *hook;      /* for step_hook */
	struct record *record; /* as it was when the job began */
};

struct step {
	const char *name;
	unsigned width;                         /* how many may run at once */
	uint64_t (*due)(const struct job *job); /* a real time, DUE_NOW or NEVER */
	int (*run)(struct job *job);
	/* Where a record keeps its state, if it does. */
	struct task *(*task)(const struct job *job, struct record *record);
};

extern const struct step step_recover, step_count, step_trace, step_compress, step_announce, step_hook, step_upload;

/* Whether the capture has ended, and the task is neither done nor given up. */
bool task_is_open(const struct record *record, const struct task *task);
bool step_wants_compression(const struct job *job);

/* Stores the state of a step in the job's record. The texts of task are only borrowed, and its "unknown" is ignored. */
int step_save(const struct step *step, const struct job *job, struct task task);
/* Counts an attempt. -ECANCELED if there have been too many. */
int step_begin(const struct step *step, const struct job *job);
/* failure is NULL if it went well. file is the one that it concerns. */
int step_end(const struct step *step, const struct job *job, const char *file, const char *failure, bool is_final);
