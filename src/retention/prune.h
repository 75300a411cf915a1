/* One whole round of keeping the store in order: for the daemon, and for "corecatch prune". */
#pragma once

#include "retention/evict.h"

/* report is told of each eviction that was planned. */
int prune_store(const struct store *store, const struct config *config,
                void (*report)(const struct eviction *eviction));
