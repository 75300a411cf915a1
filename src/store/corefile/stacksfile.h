/* Has a reader make the stacks core of the core that it has open, and stores that through the chunk writer. */
#pragma once

#include "crash/outcome.h"
#include "store/corefile/view.h"
#include "store/records.h"
#include "store/writer.h"

/* Where the reader is to take the memory from. */
struct stacks_origin {
	struct reader *reader;
	const struct core_facts *core;
	enum stacks_kind kind;
	/* For STACKS_OF_PROCESS: its /proc/PID/mem, and the ranges of that which must not be read. */
	const int *memory_fd;
	struct ranges unreadable;
};

/* Writes it to a file in memory. */
int stacks_to_memory(const struct stacks_origin *origin, struct corefile *ret);
/* The same for a stored core. */
int stacks_of_file(const struct corefile *file, enum stacks_kind kind, struct corefile *ret);
/* Writes and names it. The writer stays open if it was kept. */
struct stacks_result stacks_store(struct writer *writer, struct store *store, const struct record *record,
                                  const struct stacks_origin *origin, uint64_t max_bytes, enum durability durability);
