/*
 * The work that follows a capture. The records are the queue: each step tells from a record alone whether
 * it is due, can be repeated safely, and is counted in the record before it starts.
 */
#pragma once

#include "config/config.h"
#include "store/record.h"

#define STEP_MAX_ATTEMPTS 3
#define NEVER UNLIMITED

struct job {
	struct store *store;
	const struct config *config;
	const char *hook; /* for step_hook */
	json_t *record;
};

struct step {
	const char *name;
	unsigned width;                         /* how many may run at once */
	uint64_t (*due)(const struct job *job); /* a real time, 0 for now, or NEVER */
	int (*run)(struct job *job);
};

extern const struct step step_settle, step_count, step_trace, step_compress, step_announce, step_hook, step_upload;

/* The state of one step in a record, or NULL. group is "steps" or "hooks", or NULL for the top level. */
const json_t *step_state(const json_t *record, const char *group, const char *name);
/* Lays the fields over that state in the stored record, and frees them. */
int step_note(const struct job *job, const char *group, const char *name, json_t *fields);
/* Whether one of "steps" is neither done nor given up. */
bool step_is_open(const json_t *record, const char *name);
bool step_wants_compression(const struct job *job);
/* Counts an attempt at one of "steps". */
int step_begin(const struct job *job, const char *name);
/* failure is NULL if it went well. file is the one that it concerns. */
int step_end(const struct job *job, const char *name, const char *file, const char *failure, bool is_final);
