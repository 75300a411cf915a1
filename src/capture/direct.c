/*
 * Method=direct. Under a mutex, a thread gathers the next chunk of touched pages and has it admitted; then
 * it copies that chunk on its own, piece by piece, over whichever road to the disk is faster. What is written
 * through the cache while the direct road's queue is full counts towards that road's pace.
 */
#include "capture/direct.h"

#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "capture/survey.h"

/* For buffered writes, from the write-pattern benchmark: it stays in the CPU's cache. */
#define BUFFER_BYTES (256 * KIB)
#define CHUNK_RUNS 1024

enum pass {
	PASS_ALL,
	PASS_CHANGEABLE,
	PASS_PRIVATE
};

struct chunk {
	uint64_t start; /* where the one before it ended, so the holes between them are this one's */
	struct page_run runs[CHUNK_RUNS];
	struct range in_file[CHUNK_RUNS];
	size_t count;
	uint64_t unsettled_bytes;
};

struct copy {
	struct direct *direct;
	enum pass pass;
	uint64_t chunk_bytes;
	pthread_mutex_t mutex;
	unsigned threads; /* that have started */

	const struct segment **order; /* as in the file */
	size_t next_segment;
	const struct segment *segment;
	struct page_walk walk;
	struct page_run rest; /* of a run that the last chunk had no room for */
	uint64_t planned;     /* in the file */
	bool done;

	int error;
	uint64_t first_missing;
};

static int by_offset(const void *a, const void *b)
{
	return compare_u64((*(const struct segment *const *)a)->offset, (*(const struct segment *const *)b)->offset);
}

static bool in_pass(enum pass pass, const struct mapping *mapping)
{
	return pass == PASS_ALL || (pass == PASS_PRIVATE) == (mapping->backing == BACKING_ANONYMOUS);
}

static int next_run(struct copy *copy)
{
	while (!copy->segment || range_bytes(copy->rest.memory) == 0) {
		int r = copy->segment ? page_walk_next(&copy->walk, &copy->rest) : 0;
		if (r < 0)
			return r;
		if (r > 0)
			continue;
		if (copy->next_segment == copy->direct->head->segment_count)
			return 0;

		copy->segment = copy->order[copy->next_segment++];
		if (!survey_walk(&copy->walk, copy->direct->process, copy->segment) ||
		    !in_pass(copy->pass, copy->walk.mapping))
			copy->segment = NULL;
	}
	return 1;
}

static int gather(struct copy *copy, struct chunk *chunk)
{
	chunk->start = copy->planned;
	chunk->count = chunk->unsettled_bytes = 0;

	for (uint64_t room = copy->chunk_bytes; room > 0 && chunk->count < CHUNK_RUNS; chunk->count++) {
		int r = next_run(copy);
		copy->done = r == 0;
		if (r <= 0)
			return r;

		struct page_run run = copy->rest;
		run.memory.end = MIN(run.memory.end, add_or_max(run.memory.start, room));
		copy->rest.memory.start = run.memory.end;
		room -= range_bytes(run.memory);

		uint64_t offset = copy->segment->offset + (run.memory.start - copy->segment->memory.start);
		copy->planned = offset + range_bytes(run.memory);
		chunk->runs[chunk->count] = run;
		chunk->in_file[chunk->count] = (struct range){ offset, copy->planned };
	}
	return 0;
}

static int admit(struct direct *direct, const struct range *ranges, size_t count, uint64_t *ret_unsettled)
{
	if (direct->in_order.write || count == 0)
		return 0;
	/* fallocate() waits for every direct write under way, and so for the disk. The claim keeps the room. */
	bool preallocate = roads_choose(&direct->roads) == ROAD_BUFFERED;
	return writer_admit(direct->writer, ranges, count, preallocate, ret_unsettled);
}

static int put(struct direct *direct, const void *data, size_t length, uint64_t offset)
{
	if (direct->in_order.write)
		return direct->in_order.write(direct->in_order.context, data, length, offset);

	return pwrite_all(direct->writer->fd, data, length, offset);
}

/* What one thread has to itself. */
struct copier {
	struct direct *direct;
	struct bypass *bypass;
	uint8_t *buffer;
	bool unreadable;
};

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
	/* A write gets its new pages under the file's lock. Reading the hole gets them in every thread at once. */
	struct direct *direct = copier->direct;
	if (direct->roads.direct_fd >= 0)
		readahead(direct->writer->fd, offset, range_bytes(piece.memory));

	int r = read_piece(copier, piece, copier->buffer);
	return r < 0 ? r : put(direct, copier->buffer, range_bytes(piece.memory), offset);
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

static int copy_run(struct copier *copier, struct page_run run, uint64_t offset)
{
	for (uint64_t end = run.memory.end; run.memory.start < end; run.memory.start = run.memory.end) {
		enum road road = take_road(copier);
		bool is_direct = road == ROAD_DIRECT && !bypass_leaves_time(copier->bypass);

		/* Pieces end on a round offset in the file, so that the page cache can use large folios. */
		size_t most = is_direct ? BYPASS_BUFFER_BYTES : BUFFER_BYTES;
		size_t length = MIN(most - offset % BUFFER_BYTES, end - run.memory.start);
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

/* What was read counts only if the process was still as it crashed afterwards. */
static int check_hold(const struct direct *direct)
{
	int r = watchdog_feed(direct->input->watchdog);
	if (r < 0 || (direct->early && direct->early->released))
		return r;
	return input_is_held(direct->input) ? 0 : watchdog_feed(direct->input->watchdog) ?: -EPIPE;
}

static void *work(void *argument)
{
	struct copy *copy = argument;
	struct direct *direct = copy->direct;
	AUTO_FREE struct chunk *chunk = must(malloc(sizeof(*chunk)));
	AUTO_FREE uint8_t *buffer = must(aligned_alloc(BLOCK_BYTES, BUFFER_BYTES));

	pthread_mutex_lock(&copy->mutex);
	struct copier copier = { direct, &direct->bypasses[copy->threads++], buffer };
	while (!copy->done && !copy->error) {
		int r = gather(copy, chunk);
		copier.unreadable = r < 0;
		if (r >= 0)
			r = admit(direct, chunk->in_file, chunk->count, &chunk->unsettled_bytes);
		pthread_mutex_unlock(&copy->mutex);

		for (size_t i = 0; i < chunk->count && r >= 0; i++)
			r = copy_run(&copier, chunk->runs[i], chunk->in_file[i].start);
		int held = check_hold(direct);

		pthread_mutex_lock(&copy->mutex);
		writer_settle(direct->writer, chunk->unsettled_bytes);
		if ((r < 0 || held < 0) && chunk->start <= copy->first_missing) {
			copy->error = held ?: r;
			copy->first_missing = chunk->start;
			direct->unreadable = copier.unreadable && held >= 0;
		}
	}
	pthread_mutex_unlock(&copy->mutex);
	return NULL;
}

static int run_pass(struct direct *direct, const struct segment **order, enum pass pass)
{
	AUTO_FREE struct copy *copy = must(malloc(sizeof(*copy)));
	*copy = (struct copy){ direct,
		               pass,
		               .mutex = PTHREAD_MUTEX_INITIALIZER,
		               .order = order,
		               .planned = direct->position,
		               .first_missing = UNLIMITED };

	/* A core of a few chunks is cut finer, so that every thread has its share. */
	bool alone = direct->in_order.write || direct->touched_bytes < 2 * MIB;
	unsigned threads = alone ? 1 : threads_available(DIRECT_MAX_THREADS);
	uint64_t share_bytes = align_up(direct->touched_bytes / threads / 4, MIB);
	copy->chunk_bytes = align_up(MIN(direct->writer->options.chunk_bytes, share_bytes), page_bytes());

	threads_run(threads, work, copy);
	if (copy->error && pass != PASS_CHANGEABLE)
		direct->position = copy->first_missing;
	return copy->error;
}

static int put_admitted(struct direct *direct, const void *data, struct range range)
{
	uint64_t unsettled_bytes = 0;
	int r = admit(direct, &range, range_bytes(range) > 0, &unsettled_bytes);
	if (r >= 0)
		r = put(direct, data, range_bytes(range), range.start);
	writer_settle(direct->writer, unsettled_bytes);
	if (r >= 0)
		direct->position = range.end;
	return r;
}

static void open_roads(struct direct *direct)
{
	/* Huge notes leave no memory for the buffers. */
	if (!direct->in_order.write && direct->input->prefix_bytes < CORE_MAX_HEAD_BYTES / 2)
		roads_open(&direct->roads, direct->writer->fd, direct->touched_bytes);
	FOREACH(bypass, direct->bypasses)
		*bypass = (struct bypass){ &direct->roads, direct->writer->fd };
}

/* Waits for the disk. */
static int close_roads(struct direct *direct)
{
	int r = 0;
	FOREACH(bypass, direct->bypasses) {
		if (bypass_drain(bypass) < 0) {
			r = bypass->error;
			direct->position = MIN(direct->position, bypass->error_offset);
		}
		bypass_close(bypass);
	}
	roads_close(&direct->roads);
	return r;
}

static int copy_memory(struct direct *direct, const struct segment **order)
{
	open_roads(direct);
	if (!direct->early)
		return run_pass(direct, order, PASS_ALL);

	int r = run_pass(direct, order, PASS_CHANGEABLE);
	if (r < 0)
		return r;
	early_release(direct->early, direct->input);
	r = run_pass(direct, order, PASS_PRIVATE);
	return early_was_wiped(direct->early) ? -EOWNERDEAD : r;
}

int direct_copy(struct direct *direct)
{
	const struct core_head *head = direct->head;
	AUTO_FREE const struct segment **order = must(calloc(head->segment_count + 1, sizeof(struct segment *)));
	for (size_t i = 0; i < head->segment_count; i++)
		order[i] = &head->segments[i];
	qsort(order, head->segment_count, sizeof(struct segment *), by_offset);

	direct->roads = ROADS_NONE;
	uint8_t tail[sizeof(Elf64_Shdr)];
	size_t tail_bytes = core_head_encode_tail(head, tail);
	int r = put_admitted(direct, direct->input->prefix, (struct range){ 0, head->notes.end });
	if (r >= 0)
		r = copy_memory(direct, order);
	if (r >= 0)
		r = put_admitted(direct, tail, (struct range){ head->core_bytes - tail_bytes, head->core_bytes });

	/* All that is needed of the process has been read, unless the stream is to be tried. */
	if (!direct->unreadable)
		watchdog_release(direct->input->watchdog);
	int closing = close_roads(direct);
	if (closing < 0 && r != -EOWNERDEAD)
		r = closing;

	/* The failure may have come in the last chunk, after all its bytes. Such a file must not look whole. */
	if (r < 0)
		direct->position = MIN(direct->position, head->core_bytes - 1);
	return r;
}
