/*
 * The work that follows a capture: trace, compress, announce, and then deliver. The records are the queue. Each step
 * tells from a record alone whether it is due, and can be repeated safely.
 */
#pragma once

#include "store/records.h"
#include "store/retention/inventory.h"

#define STEP_MAX_ATTEMPTS 3
#define DUE_NOW 0
#define NEVER UNLIMITED

struct job {
	const struct step *step;
	struct store *store;
	const struct config *config;
	const struct inventory *inventory; /* the store as it was when the job began */
	const char *hook;                  /* for step_hook */
	struct record *record;             /* as it was when the job began */
	bool is_once;                      /* the daemon ends when nothing is due */
	bool is_first_try;                 /* no earlier attempt can have been killed */
};

/* By the core on disk. Work on all but small ones is done at idle priority. */
enum size_class {
	SIZE_SMALL,
	SIZE_MEDIUM,
	SIZE_LARGE,
	SIZE_CLASS_COUNT
};

/* A service's first crash has to be the one that is new, and coredumpctl takes its last entry for its newest. */
enum step_order {
	ORDER_FREE,
	ORDER_LEADS, /* to a step that keeps the order, which therefore waits for the earlier crashes that are here */
	ORDER_KEPT,
};

struct step {
	const char *name;
	unsigned width; /* how many may run at once */
	unsigned spare; /* how many more, for services that have none running */
	enum step_order order;
	size_t task_offset; /* of its state in a record */
	/* If it is set, each class has a queue of its own, so that a small core never waits for a large one. */
	enum size_class (*size_class)(const struct job *job);
	uint64_t (*due)(const struct job *job); /* a real time, DUE_NOW or NEVER */
	int (*run)(struct job *job);
};

extern const struct step step_trace, step_retrace, step_symbols, step_preview, step_compress, step_announce, step_hook,
	step_upload, step_sentry;

enum size_class job_size_class(const struct job *job);
/* Whether it is traced, as far as it can be. */
bool job_is_traced(const struct job *job);
bool job_wants_compression(const struct job *job);
/* The state of the job's step, in its own record or in a newer copy of that. */
struct task *job_task(const struct job *job, struct record *record);

/* Stores that state. The texts of task are only borrowed, and its "unknown" is ignored. */
int step_save(const struct job *job, struct task task);
/* Counts an attempt in the record, so that a step which kills its worker is given up. It then gives -ECANCELED. */
int step_begin(const struct job *job);
/* For a step that was told to stop, which says nothing of whether it can succeed. The job needs no record. */
void step_take_back_attempt(const struct job *job, const char *id);
/* Notes in a copy of the job's record how the attempt went. failure is NULL if well. file is the one that it concerns.
 */
void step_note_end(const struct job *job, struct record *record, const char *file, const char *failure, bool is_final);
/* The same, in the store. */
int step_end(const struct job *job, const char *file, const char *failure, bool is_final);
/* For a core that was compressed late: if coredumpctl's entry has gone out with its old name, it sends another. */
void step_announce_new_name(const struct job *job);
