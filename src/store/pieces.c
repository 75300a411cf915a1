/* Writes admitted ranges piece by piece, in whichever mode the writer is in. */
#include "store/pieces.h"

#include "base/clock.h"
#include "base/io.h"

/* From the write-pattern benchmark: a buffer of this size stays in the CPU's cache. */
#define CACHE_PIECE_BYTES (256 * KIB)

void piece_writer_open(struct piece_writer *pieces, struct writer *writer)
{
	*pieces = (struct piece_writer){
		.writer = writer,
		.queue = { .mode = &writer->mode, .file_fd = writer->fd },
		.cache_buffer = must(aligned_alloc(BLOCK_BYTES, CACHE_PIECE_BYTES)),
	};
}

struct piece piece_take(struct piece_writer *pieces, struct range range)
{
	uint8_t *buffer = NULL;
	size_t buffer_bytes = AIO_BUFFER_BYTES;
	if (write_mode_is_direct(&pieces->writer->mode))
		buffer = aio_queue_take_buffer(&pieces->queue);
	if (!buffer) {
		aio_queue_drain(&pieces->queue);
		buffer = pieces->cache_buffer;
		buffer_bytes = CACHE_PIECE_BYTES;
	}

	/* Pieces end on a round offset in the file, so that the page cache can use large folios. */
	size_t length = MIN(buffer_bytes - range.start % CACHE_PIECE_BYTES, range_bytes(range));
	return (struct piece){ .buffer = buffer, .length = length, .offset = range.start };
}

int piece_write(struct piece_writer *pieces, struct piece piece)
{
	if (piece.buffer == pieces->cache_buffer) {
		int r = pwrite_all(pieces->writer->fd, piece.buffer, piece.length, piece.offset);
		if (r < 0)
			return r;
	} else {
		aio_queue_write(&pieces->queue, piece.buffer, piece.length, piece.offset);
	}
	write_mode_note(&pieces->writer->mode, piece.length, clock_monotonic());
	return pieces->queue.error;
}

int piece_writer_close(struct piece_writer *pieces, uint64_t *ret_error_offset)
{
	aio_queue_drain(&pieces->queue);
	aio_queue_close(&pieces->queue);
	free(TAKE(pieces->cache_buffer, NULL));
	*ret_error_offset = pieces->queue.error_offset;
	return pieces->queue.error;
}
