/* Crashes, grouped by the bug behind them. A bug keeps few facts, since there may be as many bugs as crashes. */
#pragma once

#include "base/json.h"
#include "cli/select.h"

struct bug {
	uint64_t count, service_count;
	struct arrival first, last;
	uint64_t first_build;
	struct label first_build_name;
	char *last_key; /* by which its last crash can be read again */

	/* Only in a fleet. */
	json_t *spread; /* "nodes", "services", "builds" and "versions", each an object with those as its keys */
	char *bundle;   /* the address of the newest */
	struct arrival bundle_arrival;
};

struct bugs {
	struct bug *items;
	size_t count;
	json_t *places;     /* by a bug's key: its index */
	json_t *seen;       /* by a bug's index and a service */
	json_t *successors; /* by an earlier version's signature: the index of the bug it became, or null for several */
};

struct bugs bugs_new(void);
void bugs_free(struct bugs *bugs);

/* Takes the crash only as a sign of how old its bug is. */
struct bug *bugs_note(struct bugs *bugs, const struct record *record);
/* Counts it too. */
struct bug *bugs_add(struct bugs *bugs, const struct record *record, const char *key);
/* bundle is an address, or NULL. */
void bug_add_spread(struct bug *bug, const struct record *record, const char *bundle);
/* Puts the bugs that were counted, and not seen before that time, first and in order. Gives their number. */
size_t bugs_rank(struct bugs *bugs, uint64_t new_since_usec);
