/* The order in which crashes give up one of their parts. Pure. */
#pragma once

#include "store/retention/stored_crash.h"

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
struct stored_crash **turns_find(struct stored_crash *crashes, size_t crash_count, struct round round);
