/* Memory that is taken out of a held process into the handler's own, so that the process need not wait for a disk. */
#pragma once

#include <stdatomic.h>

#include "handler/intake/intake.h"
#include "process/memory.h"

struct taken_run {
	struct page_run pages;
	struct range place; /* in the copy */
};

struct taken {
	struct taken_run *runs; /* by address */
	size_t count;
	uint8_t *_Atomic copy;
	uint64_t total_bytes;
	uint64_t good_bytes; /* so much of the copy was read while the process was held */
	atomic_bool is_dropped;
};

/* Lists the pages with data of one mapping, which has to lie above those listed so far. */
int taken_add(struct taken *taken, const struct process *process, const struct mapping *mapping, struct range memory);
/* Reads all that is listed, on several threads. -ESRCH if the process went meanwhile; good_bytes then still count. */
int taken_fill(struct taken *taken, const struct process *process, struct intake *intake);

/* Like page_walk_next(), over what is listed of that memory. It moves the range past the run. */
bool taken_next_run(const struct taken *taken, struct range *memory, struct page_run *ret);
/* The memory has to lie within one run. -ESRCH if it lies past good_bytes. */
int taken_read(const struct taken *taken, struct range memory, uint8_t *buffer);

/* Gives the copy's pages back to the kernel. Other threads may still be using it, and then find zeros. */
void taken_drop(struct taken *taken);
void taken_free(struct taken *taken);
