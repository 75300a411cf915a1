/* Ways to move bytes from a file or a pipe into a file. */
#pragma once

#include "base/base.h"

struct move {
	int in_fd, out_fd;
	bool from_pipe;
	uint64_t total_bytes;
	size_t unit_bytes; /* of one call, or of the pipes */
	unsigned threads;
};

enum need {
	NEEDS_FILE = 1,
	NEEDS_PIPE = 2,
	NEEDS_SIZE = 4, /* of the target, set beforehand */
	NEEDS_O_DIRECT = 8,
	SIZES_PIPE = 16, /* the source pipe is unit_bytes large, and not 1 MiB */
};

struct pattern {
	const char *name;
	int (*run)(const struct move *move);
	size_t unit_bytes;
	unsigned needs, threads;
};

/* Ends with a NULL name. */
extern const struct pattern patterns[];
