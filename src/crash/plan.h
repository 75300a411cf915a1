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

enum shortfall {
	SHORTFALL_NONE,
	SHORTFALL_OPTED_OUT,
	SHORTFALL_KEEP,
	SHORTFALL_BURST,
	SHORTFALL_BUSY,
	SHORTFALL_MAX_SIZE,
	SHORTFALL_CORE_LIMIT,
	SHORTFALL_NO_ROOM,
	SHORTFALL_NO_INODES,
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
	bool burst_is_spent, is_snapshot, cannot_splice, cannot_read_directly;
	bool listener_is_busy; /* the crash has waited in vain for its turn */
	bool is_in_no_hurry;   /* the process has gone, and its memory stands in nobody's way */

	/* The handler does not know these, and plans as if the store had no end. The storer fills them in. */
	uint64_t room_bytes, filesystem_bytes;
	bool lacks_inodes, is_under_quota;
};

struct plan {
	struct situation situation;
	enum keep keep;
	enum shortfall shortfall; /* why not the full core; or why it may not fit */
	enum method method;
	uint64_t needed_bytes;
	uint64_t max_bytes;
	enum shortfall max_shortfall; /* which limit max_bytes is */
	bool may_not_fit;             /* it is tried without a claim, and dropped if it does not fit */
};

struct plan plan_make(struct situation situation);
/* The most that the settings and the process's limits let be kept, whatever the core's size. */
enum keep plan_most_kept(const struct settings *settings, struct core_limits limits);
/* A sentence with the cause and the remedy, or NULL if there is no cause. */
char *plan_explain(const struct plan *plan);
