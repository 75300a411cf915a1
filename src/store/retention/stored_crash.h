/* A crash as eviction sees it: whose it is, and what it takes. Pure. */
#pragma once

#include "base/base.h"

enum part {
	PART_CORE,
	PART_STACKS,
	PART_RECORD,
	PART_COUNT
};

/* Whose a crash is. The names are hashes. */
struct owner {
	uint64_t uid, service, program;
};

struct stored_binary {
	char *name;
	uint64_t bytes;
	size_t users; /* the crashes that need it and still have a core or stacks */
};

/* How long a crash may stay, on some clock. See store/retention/ages.h. */
struct lifetime {
	uint64_t clock, start_usec, length_usec;
};

/* What eviction needs to know of a crash. */
struct stored_crash {
	char *id;
	struct owner owner;
	uint64_t signature; /* a hash, or 0 if it has none yet */
	uint64_t bug;       /* as bug_hash_of() gives it */
	bool is_settled;    /* its bug is marked known or fixed */
	uint64_t arrived_usec;
	struct lifetime lifetime;
	bool is_too_old;
	uint64_t bytes[PART_COUNT]; /* 0 for a part that it lacks; planning zeroes what it evicts */
	struct stored_binary **binaries;
	size_t binary_count;
	unsigned awaited_hooks;
	bool must_stay; /* pinned, or being written */
	bool awaits_upload, awaits_compression, awaits_novelty, awaits_sentry, hook_is_running, is_uncounted;
};

/* How much of an owner two crashes have in common. */
enum kinship {
	SAME_PROGRAM,
	SAME_SERVICE,
	SAME_USER,
	ANYONE
};

int owners_compare(struct owner a, struct owner b, enum kinship kinship);
bool owners_are_kin(struct owner a, struct owner b, enum kinship kinship);
int stored_crash_compare_age(const struct stored_crash *a, const struct stored_crash *b);
bool stored_crash_has_data(const struct stored_crash *crash);
/* Whether the binaries that it alone needs outweigh its core, as after a rebuild. Its stacks then go with its core. */
bool stored_crash_is_mostly_binaries(const struct stored_crash *crash);
/* Each binary is divided among the crashes that need it. */
uint64_t stored_crash_binary_share(const struct stored_crash *crash);
/* It is never evicted. NULL if there is none. */
const struct stored_crash *stored_crashes_newest_core(const struct stored_crash *crashes, size_t count);
