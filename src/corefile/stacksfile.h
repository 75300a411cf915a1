/* Stores a stacks core, through the chunk writer. */
#pragma once

#include "corefile/corefile.h"
#include "elfcore/stacks.h"
#include "plan/outcome.h"
#include "store/records.h"
#include "writer/writer.h"

/* Writes the chosen ranges to a file in memory. */
int stacks_to_memory(const struct stacks *stacks, struct corefile *ret);
/*
 * A stacks core that is fit to be handed on, in memory. from is a full core, or a stacks core that an older version may
 * have written with the environment in it.
 */
int stacks_for_export(struct corefile *from, bool is_full_core, bool drops_arguments, struct corefile *ret);

/* Selects, writes and names it. The writer stays open if it was kept. */
struct stacks_result stacks_store(struct writer *writer, struct store *store, const struct record *record,
                                  struct stacks *stacks, uint64_t max_bytes, enum durability durability);
