/* Keeps the pieces of a passing stream that a stacks core may need. */
#include "transfer/stacks_from_stream.h"

#include "elfcore/selection.h"

#define BUDGET_BYTES (20 * MIB)
/* The link map lies in the program's data, in the linker's small arenas, or at the start of the heap. */
#define SEGMENT_START_BYTES (256 * KIB)

static void want(struct ranges *wanted, const struct core_head *head, struct range memory, uint64_t *budget)
{
	const struct segment *segment = core_head_find_segment(head, memory.start);
	if (!segment)
		return;
	uint64_t length = range_bytes(range_overlap(memory, segment_dumped(segment)));
	if (length > *budget)
		return;

	uint64_t offset = segment->offset + (memory.start - segment->memory.start);
	ranges_add(wanted, (struct range){ .start = offset, .end = offset + length });
	*budget -= length;
}

void stacks_from_stream_open(struct stacks_from_stream *stream, const struct core_head *head,
                             const struct core_notes *notes)
{
	AUTO(stacks_free) struct stacks stacks = { .head = head, .notes = notes };
	AUTO(ranges_free) struct ranges wanted = { 0 };
	uint64_t budget = BUDGET_BYTES;

	stacks_select_by_notes(&stacks);
	FOREACH_N(range, stacks.ranges.items, stacks.ranges.count)
		want(&wanted, head, *range, &budget);
	FOREACH_N(segment, head->segments, head->segment_count) {
		struct range memory = segment_dumped(segment);
		memory.end = MIN(memory.end, add_or_max(memory.start, SEGMENT_START_BYTES));
		want(&wanted, head, memory, &budget);
	}
	ranges_normalize(&wanted);

	*stream = (struct stacks_from_stream){ 0 };
	FOREACH_N(range, wanted.items, wanted.count)
		*APPEND(stream->pieces, stream->count) =
			(struct stream_piece){ .file = *range, .data = must(calloc(1, MAX(1U, range_bytes(*range)))) };
}

void stacks_from_stream_add(struct stacks_from_stream *stream, const void *data, size_t length, uint64_t offset)
{
	struct range given = { .start = offset, .end = offset + length };
	size_t i = range_search(stream->pieces, stream->count, sizeof(struct stream_piece), offset);
	for (; i < stream->count && stream->pieces[i].file.start < given.end; i++) {
		const struct stream_piece *piece = &stream->pieces[i];
		struct range part = range_overlap(piece->file, given);
		memcpy(piece->data + (part.start - piece->file.start), (const char *)data + (part.start - offset),
		       range_bytes(part));
	}
	stream->seen_bytes = given.end;
}

bool stacks_from_stream_has_all(const struct stacks_from_stream *stream)
{
	return stream->count == 0 || stream->seen_bytes >= stream->pieces[stream->count - 1].file.end;
}

static int read_pieces(void *context, void *buffer, size_t length, uint64_t offset)
{
	const struct stacks_from_stream *stream = context;
	if (offset + length > stream->seen_bytes)
		return -ENODATA;

	size_t i = range_search(stream->pieces, stream->count, sizeof(struct stream_piece), offset);
	for (char *out = buffer; length > 0; i++) {
		if (i == stream->count || !range_has(stream->pieces[i].file, offset))
			return -ENODATA;
		const struct stream_piece *piece = &stream->pieces[i];
		size_t step = MIN(length, piece->file.end - offset);
		out = mempcpy(out, piece->data + (offset - piece->file.start), step);
		offset += step;
		length -= step;
	}
	return 0;
}

struct source stacks_from_stream_source(struct stacks_from_stream *stream)
{
	return (struct source){ .read = read_pieces, .context = stream };
}

void stacks_from_stream_close(struct stacks_from_stream *stream)
{
	FOREACH_N(piece, stream->pieces, stream->count)
		free(piece->data);
	free(stream->pieces);
	*stream = (struct stacks_from_stream){ 0 };
}
