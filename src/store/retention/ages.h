/*
 * How old each crash is. The date is not believed: a machine may boot in 1970, or have its clock set years ahead. A
 * crash is timed by the clock of its boot, which nobody can set. For earlier boots the store notes what their clocks
 * would read by now, and advances that by the time that has surely passed.
 *
 * That is the machine's uptime, and the time that it was off if the date says that this was at most three days. When a
 * boot's crashes are seen for the first time, or ages.json is lost, the newest of them counts as new. Records without
 * boottime_usec count as one boot, with their dates for its clock. One whose time cannot be read is never removed for
 * its age.
 */
#pragma once

#include "store/retention/stored_crash.h"
#include "store/store.h"

struct lifetime lifetime_of(const struct record *record, uint64_t max_age_usec);
/* Sets is_too_old of each. It saves the clocks if the store is open for writing. */
void ages_mark_old(const struct store *store, struct stored_crash *crashes, size_t count);
