/* Ranges of a process's memory that have been copied into the handler's own. */
#pragma once

#include "handler/intake.h"
#include "process/memory.h"

#include <stdatomic.h>

struct saved_run {
	struct page_run pages;
	struct range place; /* in the copy */
};

struct saved {
	struct saved_run *runs; /* by address, once they are filled */
	size_t count;
	uint8_t *_Atomic copy;
	uint64_t total_bytes;
	uint64_t cut_address; /* if the process went before all was read, the first that is missing; else 0 */
	atomic_bool is_dropped;
};

/* These two list what is to be saved, none of which may overlap. The second takes the pages that hold data. */
void saved_add_run(struct saved *saved, struct page_run pages);
int saved_add_mapping(struct saved *saved, const struct process *process, const struct mapping *mapping,
                      struct range memory);
/*
 * Reads all that is listed, on several threads. With an intake, the bytes count only while that holds the process. If
 * it went meanwhile, this gives -ESRCH, and what lies below cut_address has been saved.
 */
int saved_fill(struct saved *saved, const struct process *process, struct intake *intake);

/* The first saved part of this memory, which is empty if there is none, and its bytes. */
struct range saved_find(const struct saved *saved, struct range memory, const uint8_t **ret_bytes);

/* Gives the copy's pages back to the kernel. Other threads may still be using it, and then find zeros. */
void saved_drop(struct saved *saved);
void saved_free(struct saved *saved);
