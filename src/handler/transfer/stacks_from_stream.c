/* Keeps the pieces of a passing stream that a stacks core may need. */
#include "handler/transfer/stacks_from_stream.h"

/* Two for each thread's stack, one for its control block, and one or two for each mapping. */
#define MAX_WANTED_RANGES (3 * STACKS_MAX_THREADS + 2 * CORE_MAX_SEGMENTS)

static struct ranges ask_for_wanted(struct reader *reader)
{
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	struct request request = { .job = ASK_WANTED_PARTS,
		                   .max_reply_bytes = MAX_WANTED_RANGES * sizeof(struct range) };
	struct ranges wanted = { 0 };
	if (reader_ask(reader, &request, &reply) < 0)
		return wanted;

	FOREACH_N(range, (const struct range *)reply.bytes, reply.header.length / sizeof(struct range))
		ranges_add(&wanted, *range);
	ranges_normalize(&wanted);
	if (ranges_bytes(&wanted) > WANTED_PARTS_MAX_BYTES) {
		reader_reject(reader);
		ranges_free(&wanted);
	}
	return wanted;
}

void stacks_from_stream_open(struct stacks_from_stream *stream, struct reader *reader)
{
	AUTO(ranges_free) struct ranges wanted = ask_for_wanted(reader);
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

void stacks_from_stream_hand_over(const struct stacks_from_stream *stream, struct reader *reader)
{
	FOREACH_N(piece, stream->pieces, stream->count) {
		struct range seen = range_overlap(piece->file, (struct range){ .end = stream->seen_bytes });
		struct request request = { .job = ASK_TAKE_PART,
			                   .numbers = { seen.start },
			                   .bytes = { .bytes = piece->data, .length = range_bytes(seen) } };
		if (range_bytes(seen) == 0 || reader_ask(reader, &request, NULL) < 0)
			return;
	}
}

void stacks_from_stream_close(struct stacks_from_stream *stream)
{
	FOREACH_N(piece, stream->pieces, stream->count)
		free(piece->data);
	free(stream->pieces);
	*stream = (struct stacks_from_stream){ 0 };
}
