/* Binaries for a crash whose process the handler never saw, found by the paths in its notes. */
#pragma once

#include "archive/corefile.h"

/*
 * Keeps the files that the notes name, if they are still what the core shows. Shares LOCK_BINARIES as for
 * binaries_keep().
 */
void adopt_binaries(struct store *store, json_t *record, const struct core_view *view);
/* Opens the kept file of an entry of "binaries", or failing that, the file at its path. */
int adopt_open_entry(const struct store *store, const json_t *record, const struct core_view *view,
                     const json_t *entry);
/* Opens such a file, with the rights of the user who crashed. */
int adopt_open(const json_t *record, const struct core_view *view, const struct core_file *file);
