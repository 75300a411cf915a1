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
/* Stores what that has found. It leaves the record without its answer. */
int trace_save(const struct store *store, struct record *traced, bool has_made_stacks);
/* Traces for whoever may only read the store. */
char *trace_without_saving(const struct store *store, struct record *record, const struct settings *settings);
