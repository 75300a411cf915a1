/* How many bundles of each bug and build have been uploaded. The count outlives the crashes' eviction. */
#pragma once

#include "store/records.h"

/* Gives 0 if that cannot be read: a bundle too many is better than none. */
uint64_t uploads_count(const struct store *store, const struct record *record, const char *remote);
int uploads_add(const struct store *store, const struct record *record, const char *remote);
