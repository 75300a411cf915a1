/* What is evicted, and in which order. Pure: it touches no file. */
#pragma once

#include "base/text.h"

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
	PRESSURE_ROOM,
	PRESSURE_INODES
};

/* Whose a crash is. The names are hashes. */
struct owner {
	uint64_t uid, service, program;
};

struct stored_binary {
	char *name;
	uint64_t bytes;
	size_t users; /* the crashes that need it and still have a core or stacks */
};

/* How long a crash may stay, on some clock. See retention/ages.h. */
struct lifetime {
	uint64_t clock, start_usec, length_usec;
};

/* What eviction needs to know of a crash. */
struct stored_crash {
	char *id;
	struct owner owner;
	uint64_t signature; /* a hash, or 0 if it has none yet */
	uint64_t build;     /* the same */
	uint64_t arrived_usec;
	struct lifetime lifetime;
	bool is_too_old;
	uint64_t bytes[PART_COUNT]; /* 0 for a part that it lacks; planning zeroes what it evicts */
	struct stored_binary **binaries;
	size_t binary_count;
	unsigned awaited_hooks;
	bool must_stay; /* pinned, or being written */
	bool awaits_upload, awaits_compression, hook_is_running;
	bool is_announced_soon; /* it is small, and no step has failed */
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
	struct text_list freed_binaries;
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
