/* Removes what nothing refers to any more. A record that cannot be read protects all that it might name. */
#pragma once

#include "store/record.h"

/* The unfinished files of one crash. The caller holds its LOCK_BUSY and its LOCK_EDIT. */
void sweep_unfinished(const struct store *store, const char *id);
/* Unfinished files whose writer is dead, and what an interrupted step left beside a record. */
int sweep_crashes(const struct store *store);
/* The binaries that no crash with a core or stacks names. */
int sweep_binaries(const struct store *store);
