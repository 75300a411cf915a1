/*
 * The decisions about a capture, none of which touches a file. rules.h finds the settings for a crash. The plan says
 * what to keep and by which method, from those settings and the figures. outcome.h turns the plan and the result into
 * the record's outcome and reason. doctor makes the same plan for a living process, so what it predicts is what the
 * handler does.
 */
#pragma once

#include "config/settings.h"
#include "process/process.h"

/* From this size on, auto reads a core directly. Measured: see docs/benchmark.md. */
#define DIRECT_THRESHOLD_BYTES (4 * MIB)

enum cause {
	CAUSE_NONE,
	CAUSE_OPTED_OUT,
	CAUSE_KEEP,
	CAUSE_BURST,
	CAUSE_BUSY,
	CAUSE_MAX_SIZE,
	CAUSE_CORE_LIMIT,
	CAUSE_NO_ROOM,
	CAUSE_NO_INODES,
};

/* All that a plan depends on. */
struct situation {
	const struct settings *settings;
	const char *rule; /* its name, or NULL */
	struct core_limits limits;
	uint64_t core_bytes;       /* or UNKNOWN */
	uint64_t touched_bytes;    /* what is not holes, or UNKNOWN */
	bool touched_may_be_zeros; /* as in a file's data, so that the core may need less */
	uint64_t left_out_bytes;   /* by Exclude: they are no part of the core, but the stream would bring them */
	uint64_t room_bytes, filesystem_bytes;
	bool burst_is_spent, lacks_inodes, is_snapshot, cannot_splice, is_under_quota;
	bool listener_is_busy;  /* the crash has waited in vain for its turn */
	bool process_has_gone;  /* and the handler keeps its memory: see handler/release/early.h */
	bool memory_is_full;    /* there was no room to keep it */
	bool disk_is_slow;      /* slower than compression */
	const char *not_direct; /* why the memory cannot be read from the process, or NULL */
};

struct plan {
	struct situation situation;
	enum keep keep;
	enum cause cause; /* why not the full core; or why it may not fit */
	enum method method;
	uint64_t needed_bytes;
	uint64_t max_bytes;
	enum cause max_cause; /* which limit max_bytes is */
	bool may_not_fit;     /* it is tried without a claim, and dropped if it does not fit */
};

struct plan plan_make(struct situation situation);
/* The same plan, for when the filesystem refuses splice(). */
struct plan plan_with_copy(const struct plan *plan);
/* Whether the memory comes from the process, and not from the stream. */
bool plan_reads_directly(const struct plan *plan);
/* Whether the core could be written after the process has gone. An eviction for it can then wait too. */
bool plan_can_wait(const struct plan *plan);
/* How much of the free space that there is now the core will take. An eviction has to bring the rest. */
uint64_t plan_store_bytes(const struct plan *plan);
/* A sentence with the cause and the remedy, or NULL if there is no cause. */
char *plan_explain(const struct plan *plan);
