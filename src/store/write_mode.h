/* Whether a large file is written through the page cache or with O_DIRECT. Any thread may call these. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/base.h"

struct write_mode {
	int direct_fd; /* the file again, with O_DIRECT; -1 where that is never used */
	atomic_bool is_direct, direct_has_failed;

	pthread_mutex_t mutex;
	uint64_t left_bytes;
	bool is_leaving_disk, avoids_cache;
	uint64_t since_usec, since_bytes; /* the start of the current measurement, and what was written in it */
	double cache_speed, disk_speed;   /* in bytes a microsecond; 0 until measured */
};

#define WRITE_MODE_NONE ((struct write_mode){ .direct_fd = -1, .mutex = PTHREAD_MUTEX_INITIALIZER })

/* bytes is how much will be written. */
void write_mode_open(struct write_mode *mode, int file_fd, uint64_t bytes, uint64_t now_usec);
/* For when there is little room for a cache. Pages that wait for a slow disk could have the handler killed. */
void write_mode_avoid_cache(struct write_mode *mode);
bool write_mode_is_direct(const struct write_mode *mode);
/* Counts bytes that have been written, in either mode. */
void write_mode_note(struct write_mode *mode, uint64_t bytes, uint64_t now_usec);
void write_mode_close(struct write_mode *mode);
