/* Without a process, a stream passes only once. This keeps the pieces of it that a stacks core may need. */
#pragma once

#include "boundary/reader.h"

struct stream_piece {
	struct range file;
	uint8_t *data;
};

struct stacks_from_stream {
	struct stream_piece *pieces;
	size_t count;
	uint64_t seen_bytes;
};

/* The reader has the stream's start open, and says which they are. Without its answer, none is kept. */
void stacks_from_stream_open(struct stacks_from_stream *stream, struct reader *reader);
/* Takes the stream's bytes, in order. */
void stacks_from_stream_add(struct stacks_from_stream *stream, const void *data, size_t length, uint64_t offset);
bool stacks_from_stream_has_all(const struct stacks_from_stream *stream);
/* Hands the reader as much of them as has passed. */
void stacks_from_stream_hand_over(const struct stacks_from_stream *stream, struct reader *reader);
void stacks_from_stream_close(struct stacks_from_stream *stream);
