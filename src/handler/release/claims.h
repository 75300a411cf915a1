/*
 * A handler that keeps a dead process's address space claims room for the successor, under each limit that the two
 * share. Like a claim of space in the store, it is a lock, and lapses with its holder.
 */
#pragma once

#include "store/store.h"

int claim_publish(const struct store *store, uint64_t limit_id, uint64_t bytes);
int claims_of_others(const struct store *store, uint64_t limit_id, uint64_t *ret_bytes);
/* All of this handle's. */
void claims_release(const struct store *store);
