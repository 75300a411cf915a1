/* Runs a hook's command for one crash. */
#pragma once

#include "store/records.h"

/* NULL if it succeeded; else what went wrong, fit for the record. What it printed goes only to the log. */
char *hook_run(const struct store *store, const struct record *record, const char *name,
               const struct settings *settings);
