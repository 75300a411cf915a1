/*
 * A crashed process leaves memory free that its successor will want, maybe only after the handler has ended. So each
 * crash notes how much was in use under its limits, and for some minutes that much is expected to be in use again.
 */
#pragma once

#include "store/store.h"

/* used_bytes is all that is in use under the limit, and freed_bytes the part of it that the exit will free. */
void departures_add(const struct store *store, uint64_t limit_id, uint64_t used_bytes, uint64_t freed_bytes);
/* How much the successors have yet to take, if used_bytes are in use now. */
uint64_t departures_awaited_bytes(const struct store *store, uint64_t limit_id, uint64_t used_bytes);
