/* The stacks core: a small core from which gdb gives every thread's backtrace. */
#pragma once

#include "elfcore/notes.h"

struct sink {
	int (*write)(void *context, const void *data, size_t length, uint64_t offset);
	void *context;
};

struct stacks {
	const struct core_head *head;
	const struct core_notes *notes;
	struct source memory; /* from core_memory_source(), so nothing that the full core lacks gets in */
	struct ranges ranges;
};

/* Chooses the memory. The second function needs only the headers and notes, and finds the most part. */
void stacks_select(struct stacks *stacks);
void stacks_select_blind(struct stacks *stacks);
/* The most that stacks_write() will write. */
uint64_t stacks_bytes(const struct stacks *stacks);
/* Gives the file's size, or -ENODATA if no memory at all could be read. */
int64_t stacks_write(const struct stacks *stacks, struct sink sink);
void stacks_free(struct stacks *stacks);
