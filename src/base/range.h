/* Ranges of addresses or of file offsets. */
#pragma once

#include "base/base.h"

struct range {
	uint64_t start;
	uint64_t end;
};

struct ranges {
	struct range *items;
	size_t count;
};

static inline uint64_t range_bytes(struct range range)
{
	return sub_or_zero(range.end, range.start);
}

static inline bool range_has(struct range range, uint64_t value)
{
	return value >= range.start && value < range.end;
}

static inline struct range range_overlap(struct range a, struct range b)
{
	return (struct range){ MAX(a.start, b.start), MIN(a.end, b.end) };
}

/* An empty range is dropped. */
void ranges_add(struct ranges *ranges, struct range range);
/* Sorts them, and joins those that overlap. Those that only touch stay apart. */
void ranges_normalize(struct ranges *ranges);
/* Cuts the hole out of each. Their order stays. */
void ranges_remove(struct ranges *ranges, struct range hole);
uint64_t ranges_bytes(const struct ranges *ranges);
void ranges_free(struct ranges *ranges);

/*
 * In an array whose elements begin with a struct range, sorted and not overlapping: the index of the
 * first that ends after value, or count.
 */
size_t range_search(const void *array, size_t count, size_t element_bytes, uint64_t value);
/* Orders such elements for qsort(). */
int range_compare(const void *a, const void *b);
