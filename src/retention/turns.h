/* The order in which crashes give up one of their parts. Pure. */
#pragma once

#include "retention/eviction.h"

/* How much of an owner two crashes have in common. */
enum kinship {
	SAME_PROGRAM,
	SAME_SERVICE,
	SAME_USER,
	ANYONE
};

/* What would be left without this part of a crash. */
enum standing {
	OLDER,           /* its program has a newer one */
	LAST_OF_PROGRAM, /* but its service has another */
	LAST_OF_SERVICE, /* but its user has another */
	LAST_OF_USER
};

/* A round takes one part of the crashes of one standing, as far as they are kin of the owner. */
struct round {
	enum part part;
	enum standing standing;
	enum kinship kinship;
	struct owner owner;
};

/* Gives the crashes that may give way in the round, in their turn, and then NULL. */
struct stored_crash **turns_find(const struct eviction_plan *plan, struct round round);

bool owners_are_kin(struct owner a, struct owner b, enum kinship kinship);
int stored_crash_compare_age(const struct stored_crash *a, const struct stored_crash *b);
bool stored_crash_has_data(const struct stored_crash *crash);
/* Whether the binaries that it alone needs outweigh its core, as after a rebuild. Its stacks then go with its core. */
bool stored_crash_is_mostly_binaries(const struct stored_crash *crash);
/* Each binary is divided among the crashes that need it. */
uint64_t stored_crash_binary_share(const struct stored_crash *crash);
/* It is never evicted. NULL if there is none. */
const struct stored_crash *plan_newest_core(const struct eviction_plan *plan);
