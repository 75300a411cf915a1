/* Stores a stacks core, through the chunk writer. */
#pragma once

#include "elfcore/stacks.h"
#include "store/record.h"
#include "store/writer.h"

/* Selects and writes, and leaves the writer open, to be synced and published. */
int stacks_store(struct writer *writer, struct store *store, const json_t *record, struct stacks *stacks,
                 uint64_t max_bytes);
