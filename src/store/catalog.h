/*
 * Going through all the records of a store. A store may have 100,000, so they are handed to a callback one at a time,
 * and never held together. The index (index.h) makes that quick, and changes no result.
 */
#pragma once

#include "base/stream.h"
#include "store/records.h"

/* The ID, if the file name is a record's; else NULL. */
char *catalog_id_of(const char *name);

struct catalog_misses {
	size_t hidden; /* of other users */
	size_t unreadable;
};

struct catalog_visit {
	enum record_part part;
	bool quiet;       /* about records that cannot be read */
	unsigned threads; /* that parse; the callback is called by one at a time */
	void (*callback)(struct record *record, void *context);
	void *context;
	const int *index_fd; /* NULL for the store's own index */

	/* What the visit has found. */
	size_t indexed, unindexed;
	struct catalog_misses misses;
};

/* Visits each record that can be read, in no order. */
int catalog_each(const struct store *store, struct catalog_visit *visit);

/* Whether it is worth writing anew. A small store has none. */
bool catalog_index_is_old(size_t unindexed, size_t all);
/* Of the records that the caller can read. old_fd is an earlier index, or negative. Gives what the sink gave. */
int catalog_make_index(const struct store *store, int old_fd, struct sink sink);
/* The store's own. Gives 0, WRITE_AT_FLOOR or -errno. A failure costs later readers nothing but time. */
int catalog_write_index(struct store *store);
