/*
 * Copies a run of pages piece by piece, over whichever road to the disk is faster. What is written through the cache
 * while the direct road's queue is full counts towards that road's pace.
 */
#include "capture/copier.h"

#include "base/clock.h"
#include "base/io.h"

int copier_put(const struct direct *direct, const void *data, size_t length, uint64_t offset)
{
	if (direct->in_order.write)
		return direct->in_order.write(direct->in_order.context, data, length, offset);

	return pwrite_all(direct->writer->fd, data, length, offset);
}

static int read_piece(struct copier *copier, struct page_run piece, uint8_t *buffer)
{
	const struct direct *direct = copier->direct;
	bool released = direct->early && direct->early->released;
	int r = memory_read_run(direct->process, piece, !released, buffer);
	copier->unreadable = r < 0;
	if (r >= 0 && released)
		early_restore(direct->early, piece.memory, buffer);
	return r;
}

static int copy_by_bypass(struct copier *copier, struct page_run piece, uint64_t offset)
{
	uint8_t *buffer = bypass_take(copier->bypass);
	int r = buffer ? read_piece(copier, piece, buffer) : copier->bypass->error;
	if (r >= 0)
		bypass_write(copier->bypass, buffer, range_bytes(piece.memory), offset);
	return r;
}

static int copy_buffered(struct copier *copier, struct page_run piece, uint64_t offset)
{
	/*
	 * A write gets its new pages under the file's lock. Reading the hole gets them in every thread at once, but
	 * also clears them, which doubles the time where they are cheap.
	 */
	struct direct *direct = copier->direct;
	if (direct->roads.direct_fd >= 0 && roads_cache_is_slow(&direct->roads))
		readahead(direct->writer->fd, offset, range_bytes(piece.memory));

	int r = read_piece(copier, piece, copier->buffer);
	return r < 0 ? r : copier_put(direct, copier->buffer, range_bytes(piece.memory), offset);
}

/* Waiting for the writes that are still under way is the direct road's cost. */
static enum road take_road(struct copier *copier)
{
	struct roads *roads = &copier->direct->roads;
	if (roads_choose(roads) == ROAD_DIRECT && bypass_prepare(copier->bypass))
		return ROAD_DIRECT;

	if (copier->bypass->under_way > 0) {
		uint64_t start_usec = clock_monotonic();
		bypass_drain(copier->bypass);
		roads_note(roads, ROAD_DIRECT, 0, clock_monotonic() - start_usec);
	}
	return ROAD_BUFFERED;
}

int copier_run(struct copier *copier, struct page_run run, uint64_t offset)
{
	for (uint64_t end = run.memory.end; run.memory.start < end; run.memory.start = run.memory.end) {
		enum road road = take_road(copier);
		bool is_direct = road == ROAD_DIRECT && !bypass_leaves_time(copier->bypass);

		/* Pieces end on a round offset in the file, so that the page cache can use large folios. */
		size_t most = is_direct ? BYPASS_BUFFER_BYTES : COPIER_BUFFER_BYTES;
		size_t length = MIN(most - offset % COPIER_BUFFER_BYTES, end - run.memory.start);
		run.memory.end = run.memory.start + length;

		uint64_t start_usec = clock_monotonic();
		int r = is_direct ? copy_by_bypass(copier, run, offset) : copy_buffered(copier, run, offset);
		roads_note(&copier->direct->roads, road, length, clock_monotonic() - start_usec);
		if (r < 0 || (r = watchdog_feed(copier->direct->input->watchdog)) < 0)
			return r;
		offset += length;
	}
	return 0;
}
