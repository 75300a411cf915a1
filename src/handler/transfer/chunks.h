/* Cuts the touched pages of a process into chunks, in the order of its core file. */
#pragma once

#include "handler/transfer/origin.h"

#define CHUNK_RUNS 1024

struct chunk {
	uint64_t start; /* where the one before it ended, so the holes between them are this one's */
	struct page_run runs[CHUNK_RUNS];
	struct range in_file[CHUNK_RUNS];
	size_t count;
};

struct chunks {
	const struct core_origin *origin;
	const enum early_part *part;
	const struct segment **order; /* as in the file, up to a NULL */
	size_t next_segment;
	const struct segment *segment;
	struct page_walk walk;
	bool is_taken;        /* the segment's runs are listed already, and the walk only keeps the place */
	struct page_run rest; /* of a run that the last chunk had no room for */
	uint64_t position;    /* in the file */
	bool done;
};

/* The first chunk starts behind the notes. part is NULL for all the memory. */
void chunks_open(struct chunks *chunks, const struct core_origin *origin, const enum early_part *part);
/* The last chunk may be empty, and sets done. */
int chunks_next(struct chunks *chunks, uint64_t max_bytes, struct chunk *chunk);
void chunks_close(struct chunks *chunks);

/* The process's mapping that has exactly the segment's addresses, or NULL. */
const struct mapping *segment_mapping(const struct segment *segment, const struct process *process);
