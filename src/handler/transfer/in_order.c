/* A direct read that hands the core to a sink, from its first byte to its last. */
#include "handler/transfer/chunks.h"
#include "handler/transfer/direct.h"

#define CHUNK_BYTES MIB

/* A sink cannot take bytes back, so they are checked before it gets them. */
static struct transfer_result pass_chunk(const struct core_origin *origin, struct chunks *chunks, uint8_t *buffer,
                                         struct sink sink)
{
	AUTO_FREE struct chunk *chunk = must(malloc(sizeof(*chunk)));
	int r = chunks_next(chunks, CHUNK_BYTES, chunk);
	struct transfer_result read = stopped(STOP_NONE, 0, chunk->start);
	if (r < 0)
		read = stopped(STOP_MEMORY_UNREADABLE, r, chunk->start);
	uint8_t *next = buffer;
	for (size_t i = 0; i < chunk->count && read.stop == STOP_NONE; next += range_bytes(chunk->in_file[i++]))
		read = origin_read(origin, chunk->runs[i], next, chunk->start);

	enum stop stop = origin_check(origin);
	if (stop != STOP_NONE)
		return stopped(stop, 0, chunk->start);
	if (read.stop != STOP_NONE)
		return read;

	next = buffer;
	for (size_t i = 0; i < chunk->count && r == 0; next += range_bytes(chunk->in_file[i++]))
		r = sink_write(sink, next, range_bytes(chunk->in_file[i]), chunk->in_file[i].start);
	if (r != 0)
		return stopped_by_write(r, chunk->start);
	intake_note_progress(origin->intake);
	return stopped(STOP_NONE, 0, chunks->position);
}

struct transfer_result direct_copy_in_order(const struct core_origin *origin, struct sink sink)
{
	const struct core_facts *core = origin->core;
	int r = sink_write(sink, origin->intake->start, core->summary.notes.end, 0);
	if (r != 0)
		return stopped_by_write(r, 0);

	AUTO_FREE uint8_t *buffer = must(malloc(CHUNK_BYTES));
	AUTO(chunks_close) struct chunks chunks;
	chunks_open(&chunks, origin, NULL);
	struct transfer_result result = { .stop = STOP_NONE };
	while (!chunks.done && result.stop == STOP_NONE)
		result = pass_chunk(origin, &chunks, buffer, sink);
	if (result.stop != STOP_MEMORY_UNREADABLE)
		origin_let_go(origin);
	if (result.stop != STOP_NONE)
		return result;

	size_t tail_bytes = core->summary.tail_bytes;
	r = sink_write(sink, core->summary.tail, tail_bytes, core->summary.core_bytes - tail_bytes);
	if (r != 0)
		return stopped_by_write(r, 0);
	return stopped(STOP_AT_END, 0, core->summary.core_bytes);
}
