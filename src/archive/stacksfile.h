/* Stores a stacks core, through the chunk writer. */
#pragma once

#include "elfcore/stacks.h"
#include "policy/outcome.h"
#include "store/records.h"
#include "store/writer.h"

/* Selects, writes and names it. The writer stays open if it was kept. */
struct stacks_result stacks_store(struct writer *writer, struct store *store, const struct record *record,
                                  struct stacks *stacks, uint64_t max_bytes, enum durability durability);
