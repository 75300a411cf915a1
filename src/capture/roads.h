/*
 * The two roads to the disk. Buffered writes spend their time on new pages for the cache; O_DIRECT costs next to no
 * CPU, but goes at the disk's pace. Which is faster depends on the machine and the moment, so it is measured as the
 * core is written.
 */
#pragma once

#include <pthread.h>

#include "base/base.h"

enum road {
	ROAD_BUFFERED,
	ROAD_DIRECT
};

struct pace {
	double bytes, usec;
};

struct roads {
	int direct_fd; /* the file again, with O_DIRECT; -1 where there is only the buffered road */
	pthread_mutex_t mutex;
	unsigned threads;
	uint64_t left_bytes;
	struct pace paces[2]; /* of one thread */
	enum road current;
	int64_t trial_usec; /* that the slower road has earned, to show whether it still is */
	bool is_on_trial, has_tried_disk, is_refused;
};

#define ROADS_NONE ((struct roads){ -1, PTHREAD_MUTEX_INITIALIZER })

/* bytes is how much will be written, by so many threads at once. */
void roads_open(struct roads *roads, int file_fd, uint64_t bytes, unsigned threads);
enum road roads_choose(struct roads *roads);
/* Whether buffered writes have lately been so slow that most of their time must go on getting pages. */
bool roads_cache_is_slow(struct roads *roads);
/* Tells how long a thread took over some bytes, with all its waiting. */
void roads_note(struct roads *roads, enum road road, uint64_t bytes, uint64_t usec);
/* After a direct write has gone wrong. */
void roads_refuse_direct(struct roads *roads);
void roads_close(struct roads *roads);
