/*
 * Claims of memory. A handler that keeps a dead process's memory claims as much again for its successor, in each cgroup
 * that has a limit and on the machine. Like a claim of disk space, it is a lock, and lapses with its holder.
 */
#pragma once

#include "store/store.h"

/* cgroup_id is 0 for the machine. */
int memory_claim_publish(const struct store *store, uint64_t cgroup_id, uint64_t bytes);
int memory_claims_of_others(const struct store *store, uint64_t cgroup_id, uint64_t *ret_bytes);
/* All of this handle's. */
void memory_claims_release(const struct store *store);
