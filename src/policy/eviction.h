/* What is evicted, and in which order. Pure: it touches no file. */
#pragma once

#include "base/base.h"

enum part {
	PART_CORE,
	PART_STACKS,
	PART_RECORD,
	PART_COUNT
};

/* Why something is evicted. */
enum pressure {
	PRESSURE_AGE,
	PRESSURE_RECORDS,
	PRESSURE_USE,
	PRESSURE_ROOM
};

/* What eviction needs to know of a crash. */
struct stored_crash {
	char *id;
	uint64_t uid, program, signature; /* the last two are hashes */
	uint64_t time_usec, received_usec;
	uint64_t expires_usec;
	uint64_t bytes[PART_COUNT]; /* 0 for a part that it lacks; planning zeroes what it evicts */
	bool must_stay;             /* pinned, or being written */
	bool awaits_upload;
};

struct eviction {
	const struct stored_crash *crash;
	enum part part; /* a record takes the others with it */
	enum pressure pressure;
	uint64_t bytes;
};

struct eviction_plan {
	struct stored_crash *crashes;
	size_t crash_count;
	struct eviction *evictions;
	size_t eviction_count;
};

struct store_limits {
	uint64_t now_usec, max_records, max_use_bytes;
	uint64_t other_bytes; /* in the store, but in no crash */
};

void eviction_plan_limits(struct eviction_plan *plan, struct store_limits limits);
/* Makes room for a new core of this user's program. Plans nothing unless that would be enough. */
bool eviction_plan_room(struct eviction_plan *plan, uint64_t bytes, uint64_t uid, uint64_t program);
/* Adds so many bytes more, as far as older cores can give them. */
void eviction_plan_headroom(struct eviction_plan *plan, uint64_t bytes);
void eviction_plan_free(struct eviction_plan *plan);
