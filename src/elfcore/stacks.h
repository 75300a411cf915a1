/* The stacks core: a small core from which gdb gives every thread's backtrace. */
#pragma once

#include "elfcore/notes.h"

struct stacks {
	const struct core_head *head;
	const struct core_notes *notes;
	struct source memory; /* from core_memory_source(), so nothing that the full core lacks gets in */
	struct ranges ranges;
};

/* Chooses the memory. */
void stacks_select(struct stacks *stacks);
/* Chooses most of it from the headers and notes alone, for when the memory has yet to arrive. */
void stacks_select_by_notes(struct stacks *stacks);
/* The most that stacks_write() will write. */
uint64_t stacks_bytes(const struct stacks *stacks);
/* Gives what the sink gave. The size is 0 if no memory at all could be read. */
int stacks_write(const struct stacks *stacks, struct sink sink, uint64_t *ret_size_bytes);
/* The parts of the core that hold a thread's stack. The second is the stack that a signal handler left, or empty. */
void stacks_of_thread(const struct stacks *stacks, const struct core_thread *thread, struct range ret[2]);
void stacks_free(struct stacks *stacks);
