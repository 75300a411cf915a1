/* How one thread writes ranges that the chunk writer has admitted: it gets a buffer, fills it, and hands it back. */
#pragma once

#include "store/aio_queue.h"
#include "store/writer.h"

struct piece_writer {
	struct writer *writer;
	struct aio_queue queue;
	uint8_t *cache_buffer;
};

struct piece {
	uint8_t *buffer;
	size_t length;
	uint64_t offset;
};

void piece_writer_open(struct piece_writer *pieces, struct writer *writer);
/* A buffer for the start of a range of the file. The range is made of whole blocks. */
struct piece piece_take(struct piece_writer *pieces, struct range range);
/* The write may still be under way on return. The error may be that of an earlier piece. */
int piece_write(struct piece_writer *pieces, struct piece piece);
/* Waits for the disk. After an error, the file may be wrong from the offset on. */
int piece_writer_close(struct piece_writer *pieces, uint64_t *ret_error_offset);
