/*
 * Carries out a plan of evictions. First the files go, which is quick and needs no space. Then the records say so.
 *
 * The daemon applies the limits up to five times a second, and leaves the largest uncompressed core out of the sum,
 * since that is about to shrink. The storer evicts only when it is short of room, and only if that will be enough.
 * While other captures run it frees up to 64 MiB more, from older cores alone, and if they take its room all the same,
 * it tries up to four times. A binary goes with the last core or stacks that needs it, and none goes while some record
 * cannot be read.
 */
#pragma once

#include "base/map.h"
#include "config/config.h"
#include "store/records.h"
#include "store/retention/eviction.h"

struct evicted_part {
	char *id;
	enum part part;
	enum pressure pressure;
};

/* What is left to do once the files are gone. */
struct eviction_notes {
	struct evicted_part *parts;
	size_t part_count;
	struct map skipped_hooks; /* by name: how many runs went with their records */
};

/* planned_usec is a real time before the plan's records were read, or 0. Gives the first error, and goes on past it. */
int evictions_remove_files(const struct eviction_plan *plan, const struct store *store, const struct config *config,
                           uint64_t planned_usec, struct eviction_notes *notes);
/* Frees the notes too. */
int evictions_write_notes(const struct store *store, struct eviction_notes *notes);

/* Removes a crash whole, even one whose record is damaged. -EBUSY while it is being captured. */
int crash_remove(const struct store *store, const char *id);
/* "the core of ID (3G), to keep the store within MaxUse" */
char *eviction_describe(const struct eviction *eviction);

/* Eviction for a crash that is being captured. While the process is held only files go; the notes are for later. */
struct room_request {
	const struct store *store;
	const struct config *config;
	const struct record *record; /* of the new crash */
	struct eviction_notes *notes;
};

/* Evicts if that would free this much, and says whether it did. Older cores then go for the headroom too. */
bool make_room_for_bytes(const struct room_request *request, uint64_t bytes, uint64_t headroom_bytes);
/* Removes older crashes whole if the filesystem is short of inodes. */
void make_room_for_files(const struct room_request *request);
