/*
 * Why processes hang. Each thread of their snapshots has an activity, which may name the thread or the process that
 * could end its wait. The kernel tells that for descriptors and children (cli/living/waits.h), and the tracer for locks
 * in memory (confined/tracer/waits.h). Together they make a graph of who waits for whom. Pure.
 */
#pragma once

#include "crash/record.h"

#define HANG_MAX_NAMED 5U

struct hang {
	char *cause;
	/* The threads of which the cause speaks. The first is where to look, and there is none if nothing stands out.
	 */
	const struct activity *named[HANG_MAX_NAMED];
	size_t named_count;
	const struct record *record; /* of the first */
};

struct hang hang_explain(struct record *const *records, size_t count);
