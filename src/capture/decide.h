/* What to keep of a crash, and by which method: a pure function of the settings and the figures. */
#pragma once

#include "config/settings.h"

/* From this size on, auto reads a core directly. Measured: see docs/benchmark.md. */
#define DIRECT_THRESHOLD_BYTES (4 * MIB)

enum cause {
	CAUSE_NONE,
	CAUSE_OPTED_OUT,
	CAUSE_KEEP,
	CAUSE_BURST,
	CAUSE_MAX_SIZE,
	CAUSE_CORE_LIMIT,
	CAUSE_NO_ROOM,
};

struct situation {
	uint64_t soft_limit_bytes, hard_limit_bytes; /* RLIMIT_CORE; UNLIMITED also when not known */
	uint64_t core_bytes;                         /* or UNKNOWN */
	uint64_t touched_bytes;                      /* what is not holes, or UNKNOWN */
	uint64_t room_bytes, filesystem_bytes;
	bool touched_is_bound; /* zeros may hide in it, as in a file's data */
	bool burst_is_spent;
	bool can_read_directly;
};

struct decision {
	enum keep keep;
	enum cause cause; /* why not the full core; or, on trial, why it may not be */
	enum method method;
	uint64_t needed_bytes;
	uint64_t max_bytes;
	enum cause max_cause; /* which limit max_bytes is */
	bool on_trial;        /* it may fit; it has no claim, and is dropped if it does not */
};

struct decision decide(const struct settings *settings, const struct situation *situation);
/* The method for the stream, once a direct read has failed or is ruled out. */
enum method decide_fallback(const struct situation *situation);
/* A sentence with the cause and the remedy. rule is its name, or NULL. */
char *decision_explain(const struct decision *decision, const struct settings *settings,
                       const struct situation *situation, const char *rule);
