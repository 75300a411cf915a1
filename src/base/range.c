/* Ranges of addresses or of file offsets. */
#include "base/range.h"

void ranges_add(struct ranges *ranges, struct range range)
{
	if (range_bytes(range) > 0)
		*APPEND(ranges->items, ranges->count) = range;
}

int range_compare(const void *a, const void *b)
{
	return compare_u64(((const struct range *)a)->start, ((const struct range *)b)->start);
}

void ranges_normalize(struct ranges *ranges)
{
	if (ranges->count == 0)
		return;

	qsort(ranges->items, ranges->count, sizeof(struct range), range_compare);
	struct range *last = ranges->items;
	FOREACH_N(next, ranges->items + 1, ranges->count - 1) {
		if (next->start < last->end)
			last->end = MAX(last->end, next->end);
		else
			*++last = *next;
	}
	ranges->count = last - ranges->items + 1;
}

void ranges_remove(struct ranges *ranges, struct range hole)
{
	if (range_bytes(hole) == 0)
		return;
	struct ranges left = { 0 };
	FOREACH_N(range, ranges->items, ranges->count) {
		ranges_add(&left, (struct range){ .start = range->start, .end = MIN(range->end, hole.start) });
		ranges_add(&left, (struct range){ .start = MAX(range->start, hole.end), .end = range->end });
	}
	ranges_free(ranges);
	*ranges = left;
}

uint64_t ranges_bytes(const struct ranges *ranges)
{
	uint64_t total = 0;
	FOREACH_N(range, ranges->items, ranges->count)
		total = add_or_max(total, range_bytes(*range));
	return total;
}

void ranges_free(struct ranges *ranges)
{
	free(ranges->items);
	*ranges = (struct ranges){ 0 };
}

size_t range_search(const void *array, size_t count, size_t element_bytes, uint64_t value)
{
	size_t low = 0, high = count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct range *range = (const void *)((const char *)array + middle * element_bytes);
		if (range->end > value)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}
