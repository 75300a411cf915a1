/*
 * The order in which crashes give up one of their parts. Pure.
 *
 * A part is taken from the user whose crashes use the most space, within that from the largest service, and within
 * that from the largest program. So nobody gains by spreading crashes over many names. A kept binary counts against
 * the crashes that need it, in equal shares.
 *
 * Older cores go first, and then older stacks. Repeats of known and fixed bugs lead, whoever has them. Each user then
 * gives up the other repeats, the last cores of known and fixed bugs, and at last an open bug's only core. If the
 * binaries that only one crash needs outweigh its core, its stacks go with its core. Then each program's newest
 * crashes of open bugs lose theirs: first those whose service has another, then each service's last, and in the end
 * each user's last. Within each kind the oldest goes first, and what awaits upload goes last.
 */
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
