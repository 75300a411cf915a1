/* Removes what nothing refers to any more. A record that cannot be read protects all that it might name. */
#pragma once

#include "base/map.h"
#include "store/records.h"

/* The partial files of one crash. The caller holds its LOCK_BUSY and its LOCK_EDIT. */
void orphans_remove_partial(const struct store *store, const char *id);
/* Partial files whose writer is dead, and what an interrupted step left beside a record. */
int orphans_remove_from_crashes(const struct store *store);
/* Those of these binaries that no crash needs, or is about to. */
int orphans_remove_binaries(const struct store *store, const struct map *names);
/* The binaries that no crash with a core or stacks names. */
int orphans_remove_from_binaries(const struct store *store);
