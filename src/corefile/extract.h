/* Gives a stored core back, as the plain file. */
#pragma once

#include "corefile/corefile.h"

/* Told how far the work has come. A -errno from it ends the work. */
struct progress {
	int (*report)(void *context, uint64_t done_bytes, uint64_t total_bytes);
	void *context;
};

static inline int progress_report(struct progress progress, uint64_t done_bytes, uint64_t total_bytes)
{
	if (!progress.report)
		return 0;
	return progress.report(progress.context, done_bytes, total_bytes);
}

/* Into an empty regular file, with a hole for each page of zeros. */
int extract_to_file(const struct corefile *file, int fd, struct progress progress);
/* Every byte, in order, into a pipe or anything else. */
int extract_to_stream(const struct corefile *file, int fd, struct progress progress);
