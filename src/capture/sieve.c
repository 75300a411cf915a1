/* Keeps the pieces of a passing stream that a stacks core may need. */
#include "capture/sieve.h"

#define BUDGET_BYTES (20 * MIB)
/* The link map lies in the program's data, in the linker's small arenas, or at the start of the heap. */
#define SEGMENT_START_BYTES (256 * KIB)

static void want(struct ranges *wanted, const struct core_head *head, struct range memory, uint64_t *budget)
{
	const struct segment *segment = core_head_find_segment(head, memory.start);
	uint64_t length = segment ? range_bytes(range_overlap(memory, segment_dumped(segment))) : 0;
	if (length == 0 || length > *budget)
		return;

	uint64_t offset = segment->offset + (memory.start - segment->memory.start);
	ranges_add(wanted, (struct range){ offset, offset + length });
	*budget -= length;
}

void sieve_open(struct sieve *sieve, const struct core_head *head, const struct core_notes *notes, struct sink next)
{
	AUTO(stacks_free) struct stacks stacks = { head, notes };
	AUTO(ranges_free) struct ranges wanted = { 0 };
	uint64_t budget = BUDGET_BYTES;

	stacks_select_blind(&stacks);
	FOREACH_N(range, stacks.ranges.items, stacks.ranges.count)
		want(&wanted, head, *range, &budget);
	FOREACH_N(segment, head->segments, head->segment_count) {
		struct range memory = segment_dumped(segment);
		memory.end = MIN(memory.end, add_or_max(memory.start, SEGMENT_START_BYTES));
		want(&wanted, head, memory, &budget);
	}
	ranges_normalize(&wanted);

	*sieve = (struct sieve){ .next = next, .next_error = next.write ? 0 : -ECANCELED };
	FOREACH_N(range, wanted.items, wanted.count)
		*APPEND(sieve->pieces, sieve->count) =
			(struct sieve_piece){ *range, must(calloc(1, MAX(1, range_bytes(*range)))) };
}

int sieve_write(void *context, const void *data, size_t length, uint64_t offset)
{
	struct sieve *sieve = context;
	size_t i = range_search(sieve->pieces, sieve->count, sizeof(struct sieve_piece), offset);
	for (; i < sieve->count && sieve->pieces[i].file.start < offset + length; i++) {
		const struct sieve_piece *piece = &sieve->pieces[i];
		struct range part = range_overlap(piece->file, (struct range){ offset, offset + length });
		memcpy(piece->data + (part.start - piece->file.start), (const char *)data + (part.start - offset),
		       range_bytes(part));
	}
	sieve->seen_bytes = offset + length;

	if (!sieve->next_error)
		sieve->next_error = sieve->next.write(sieve->next.context, data, length, offset);
	if (!sieve->next_error)
		sieve->next_bytes = sieve->seen_bytes;
	return sieve->count > 0 && sieve->seen_bytes < sieve->pieces[sieve->count - 1].file.end ? 0 : sieve->next_error;
}

int sieve_read(void *context, void *buffer, size_t length, uint64_t offset)
{
	const struct sieve *sieve = context;
	if (offset + length > sieve->seen_bytes)
		return -ENODATA;

	size_t i = range_search(sieve->pieces, sieve->count, sizeof(struct sieve_piece), offset);
	for (char *out = buffer; length > 0; i++) {
		if (i == sieve->count || !range_has(sieve->pieces[i].file, offset))
			return -ENODATA;
		const struct sieve_piece *piece = &sieve->pieces[i];
		size_t step = MIN(length, piece->file.end - offset);
		out = mempcpy(out, piece->data + (offset - piece->file.start), step);
		offset += step;
		length -= step;
	}
	return 0;
}

void sieve_close(struct sieve *sieve)
{
	FOREACH_N(piece, sieve->pieces, sieve->count)
		free(piece->data);
	free(sieve->pieces);
	*sieve = (struct sieve){ 0 };
}
