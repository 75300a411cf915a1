/* What is evicted, and in which order. Pure: it touches no file. */
#pragma once

#include "base/base.h"

enum part {
	PART_CORE,
	PART_STACKS,
	PART_RECORD,
	PART_COUNT
};
enum pressure {
	PRESSURE_AGE,
	PRESSURE_RECORDS,
	PRESSURE_USE,
	PRESSURE_ROOM
};

struct item {
	char *id;
	uint64_t uid, program, signature; /* the last two are hashes */
	uint64_t time_usec, received_usec;
	uint64_t expires_usec;
	uint64_t bytes[PART_COUNT]; /* 0 for a part that it lacks; planning zeroes what it evicts */
	bool fixed;                 /* pinned, or being written */
	bool awaits_upload;
};

struct eviction {
	const struct item *item;
	enum part part; /* a record takes the others with it */
	enum pressure pressure;
	uint64_t bytes;
};

struct plan {
	struct item *items;
	size_t item_count;
	struct eviction *evictions;
	size_t eviction_count;
};

struct limits {
	uint64_t now_usec, max_records, max_use_bytes;
	uint64_t other_bytes; /* in the store, but in no item */
};

void plan_limits(struct plan *plan, struct limits limits);
/* Makes room for a new core of this user's program. Plans nothing unless that would be enough. */
bool plan_room(struct plan *plan, uint64_t bytes, uint64_t uid, uint64_t program);
/* Adds spare cores of so many bytes more, as far as there are any. */
void plan_headroom(struct plan *plan, uint64_t bytes);
void plan_free(struct plan *plan);
