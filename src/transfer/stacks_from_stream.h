/* Without a process, a stream passes only once. This keeps the pieces of it that a stacks core may need. */
#pragma once

#include "elfcore/stacks.h"

struct stream_piece {
	struct range file;
	uint8_t *data;
};

struct stacks_from_stream {
	struct stream_piece *pieces;
	size_t count;
	uint64_t seen_bytes;
};

void stacks_from_stream_open(struct stacks_from_stream *stream, const struct core_head *head,
                             const struct core_notes *notes);
/* Takes the stream's bytes, in order. */
void stacks_from_stream_add(struct stacks_from_stream *stream, const void *data, size_t length, uint64_t offset);
bool stacks_from_stream_has_all(const struct stacks_from_stream *stream);
/* By offset in the core. */
struct source stacks_from_stream_source(struct stacks_from_stream *stream);
void stacks_from_stream_close(struct stacks_from_stream *stream);
