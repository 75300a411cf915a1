/*
 * The work that follows a capture. The records are the queue: each step tells from a record alone whether it is due,
 * can be repeated safely, and is counted in the record before it starts.
 */
#pragma once

#include "config/config.h"
#include "store/retention/inventory.h"

#define STEP_MAX_ATTEMPTS 3
#define DUE_NOW 0
#define NEVER UNLIMITED

struct job {
	struct store *store;
	const struct config *config;
	const struct inventory *inventory; /* the store as it was when the job began */
	const char *hook;                  /* for step_hook */
	struct record *record;             /* as it was when the job began */
	bool is_once;                      /* the daemon ends when nothing is due */
};

/* By the core on disk. Work on all but small ones is done at idle priority. */
enum size_class {
	SIZE_SMALL,
	SIZE_MEDIUM,
	SIZE_LARGE,
	SIZE_CLASS_COUNT
};

struct step {
	const char *name;
	unsigned width;   /* how many may run at once */
	unsigned spare;   /* how many more, for services that have none running */
	bool keeps_order; /* a program's small crashes take it in the order in which they came */
	/* If it is set, each class has a queue of its own, so that a small core never waits for a large one. */
	enum size_class (*size_class)(const struct job *job);
	uint64_t (*due)(const struct job *job); /* a real time, DUE_NOW or NEVER */
	int (*run)(struct job *job);
	/* Where a record keeps its state, if it does. */
	struct task *(*task)(const struct job *job, struct record *record);
};

extern const struct step step_recover, step_count, step_access, step_trace, step_remember, step_retrace, step_symbols,
	step_preview, step_compress, step_announce, step_hook, step_upload, step_sentry;

enum size_class job_size_class(const struct job *job);
/* Whether it is traced, as far as it can be, and has its novelty. */
bool job_has_answer(const struct job *job);
bool step_wants_compression(const struct job *job);

/* Stores the state of a step in the job's record. The texts of task are only borrowed, and its "unknown" is ignored. */
int step_save(const struct step *step, const struct job *job, struct task task);
/* Counts an attempt. -ECANCELED if there have been too many. */
int step_begin(const struct step *step, const struct job *job);
/* For a step that was told to stop, which says nothing of whether it can succeed. The job needs no record. */
void step_take_back_attempt(const struct step *step, const struct job *job, const char *id);
/* failure is NULL if it went well. file is the one that it concerns. */
int step_end(const struct step *step, const struct job *job, const char *file, const char *failure, bool is_final);
/* For a core that was compressed late: if the entry for coredumpctl has gone out with its old name, it sends another.
 */
void step_announce_new_name(const struct job *job);
