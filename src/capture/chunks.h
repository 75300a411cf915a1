/* Cuts the touched pages of a process into chunks, in the order of its core file. */
#pragma once

#include "elfcore/head.h"
#include "process/memory.h"

#define CHUNK_RUNS 1024

enum pass {
	PASS_ALL,
	PASS_CHANGEABLE, /* what is not private and anonymous, and so could change once the process is let go */
	PASS_PRIVATE
};

struct chunk {
	uint64_t start; /* where the one before it ended, so the holes between them are this one's */
	struct page_run runs[CHUNK_RUNS];
	struct range in_file[CHUNK_RUNS];
	size_t count;
};

struct chunks {
	const struct process *process;
	enum pass pass;
	const struct segment **order; /* as in the file, up to a NULL */
	size_t next_segment;
	const struct segment *segment;
	struct page_walk walk;
	struct page_run rest; /* of a run that the last chunk had no room for */
	uint64_t position;    /* in the file */
	bool done;
};

/* position is where the first chunk starts. */
void chunks_open(struct chunks *chunks, const struct core_head *head, const struct process *process, enum pass pass,
                 uint64_t position);
/* The last chunk may be empty, and sets done. */
int chunks_next(struct chunks *chunks, uint64_t most_bytes, struct chunk *chunk);
void chunks_close(struct chunks *chunks);
