/* Crashes, grouped by the bug behind them. A bug keeps few facts, since there may be as many bugs as crashes. */
#pragma once

#include "base/json.h"
#include "base/map.h"
#include "cli/select.h"

struct bug {
	uint64_t count, remembered_count, service_count;
	struct arrival first, last;
	uint64_t first_build;
	struct label first_build_name;
	char *last_key; /* by which its last crash can be read again */

	/* Only in a fleet. */
	json_t *spread; /* "nodes", "new_nodes", "services", "builds" and "versions", each an object with those as its
	                   keys */
	char *bundle;   /* the address of the newest */
	struct arrival bundle_arrival;
	struct arrival first_anywhere; /* whatever --since says */
	bool is_new_to_fleet;          /* that crash was news, and new to its node */
	bool has_regressed;
};

/* Zeroed, it is empty. */
struct bugs {
	struct bug *items;
	size_t count;
	struct map places;     /* by a bug's key: its index */
	struct map seen;       /* by a bug's index and a service */
	struct map successors; /* by an earlier version's signature: the index of the bug it became, or UNKNOWN for
	                          several */
};

void bugs_free(struct bugs *bugs);

/* Takes the crash only as a sign of how old its bug is. */
struct bug *bugs_note(struct bugs *bugs, const struct record *record);
/* Counts it too. */
struct bug *bugs_add(struct bugs *bugs, const struct record *record, const char *key);
/* Takes what is remembered of its crashes that are gone. */
void bug_note_history(struct bug *bug, const struct history *history);
/* bundle is an address, or NULL. A crash is news if it lies in the time that is asked about. */
void bug_add_spread(struct bug *bug, const struct record *record, const char *bundle, bool is_news);
/* Takes any crash of the fleet, to find whether its bug is new there. */
void bugs_note_in_fleet(struct bugs *bugs, const struct record *record, bool is_news);
/* Puts the bugs that were counted, and not seen before that time, first and in order. Gives their number. */
size_t bugs_rank(struct bugs *bugs, uint64_t new_since_usec);
