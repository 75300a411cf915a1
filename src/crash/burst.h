/*
 * Burst: a counter of recent full cores for each user, service and program, under /run.
 *
 * A crash loop must not cost a new bug its core. The signature comes only after the hold, so the counter also has the
 * stack key of each core (elfcore/stack_key.h). Past Burst, a crash with another key gets one of twice as many spare
 * cores. If its signature then shows a repeat, the daemon drops the core and gives the spare back.
 *
 * That happens at most 128 times in an interval. When a core comes through a pipe without its process, the key has
 * only the place of the fault, so two failed assertions look alike.
 */
#pragma once

#include "config/settings.h"
#include "crash/record.h"

enum burst_share {
	BURST_SPENT,
	BURST_ORDINARY,
	BURST_SPARE
};

/* Whether the program has an ordinary core left in its interval. A counter that cannot be kept never costs one. */
bool burst_has_room(const struct record *record, const struct settings *settings);
/* Counts a core if there is one left for this crash. A key of 0 is not known, and gets no spare. */
enum burst_share burst_take(const struct record *record, const struct settings *settings, uint64_t stack_key);
/* For a core that was counted, and then not kept. The key, unless it is 0, counts as new again. */
void burst_give_back(const struct record *record, const struct settings *settings, uint64_t stack_key);
/* Removes the counters whose interval is over. */
void burst_remove_expired(uint64_t now_usec);
