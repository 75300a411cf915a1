/* What is evicted, and in which order. Pure: it touches no file. */
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "store/retention/stored_crash.h"

/* Why something is evicted. */
enum pressure {
	PRESSURE_AGE,
	PRESSURE_RECORDS,
	PRESSURE_USE,
	PRESSURE_ROOM,
	PRESSURE_INODES
};

struct eviction {
	const struct stored_crash *crash;
	enum part part; /* a record takes the others with it */
	enum pressure pressure;
	uint64_t bytes; /* with the binaries that go with it */
};

/* It borrows the crashes, and changes them as if each eviction had been carried out. */
struct eviction_plan {
	struct stored_crash *crashes;
	size_t crash_count;
	struct eviction *evictions;
	size_t eviction_count;
	struct map freed_binaries;
};

struct store_limits {
	uint64_t max_records, max_use_bytes;
	bool compression_is_running; /* the largest raw core is then about to shrink, and nothing goes for its sake */
};

void eviction_plan_limits(struct eviction_plan *plan, struct store_limits limits);
/* Makes room for a new core of this owner's. Plans nothing unless that would be enough. */
bool eviction_plan_room(struct eviction_plan *plan, uint64_t bytes, struct owner owner);
/* Adds so many bytes more, as far as older cores can give them. */
void eviction_plan_headroom(struct eviction_plan *plan, uint64_t bytes);
/* Removes whole crashes until so many files are gone. Says whether that would be enough. */
bool eviction_plan_inodes(struct eviction_plan *plan, uint64_t count, struct owner owner);
void eviction_plan_free(struct eviction_plan *plan);
