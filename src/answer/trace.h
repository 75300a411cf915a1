/* Traces a crash that is in the store, and first makes up for what a capture without its process could not keep. */
#pragma once

#include "config/settings.h"
#include "store/records.h"

bool crash_can_be_traced(const struct record *record);
/*
 * It changes the record, but does not save it. The caller has marked the crash busy. NULL on success; else what went
 * wrong, and whether another attempt would be in vain.
 */
char *trace_stored_crash(struct store *store, struct record *record, const struct settings *settings,
                         bool *ret_is_final);
/* Stores only what that has found, since the crash may have been pinned or evicted meanwhile. */
int trace_save(const struct store *store, const struct record *record);
/* Traces for whoever may only read the store. */
char *trace_without_saving(const struct store *store, struct record *record, const struct settings *settings);
