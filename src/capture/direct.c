/*
 * Method=direct. Under a mutex, a thread takes the next chunk of touched pages and has it admitted; then it copies
 * that chunk on its own.
 */
#include "capture/direct.h"

#include "base/child.h"
#include "capture/chunks.h"
#include "capture/copier.h"

/* What the threads of one pass share. */
struct copy {
	struct direct *direct;
	pthread_mutex_t mutex;
	unsigned threads; /* that have started */
	struct chunks chunks;
	uint64_t chunk_bytes;

	int error;
	uint64_t first_missing;
};

static int admit(struct direct *direct, const struct range *ranges, size_t count, uint64_t *ret_unsettled)
{
	if (direct->in_order.write || count == 0)
		return 0;
	/* fallocate() waits for every direct write under way, and so for the disk. The claim keeps the room. */
	bool preallocate = roads_choose(&direct->roads) == ROAD_BUFFERED;
	return writer_admit(direct->writer, ranges, count, preallocate, ret_unsettled);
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
	AUTO_FREE uint8_t *buffer = must(aligned_alloc(BLOCK_BYTES, COPIER_BUFFER_BYTES));

	pthread_mutex_lock(&copy->mutex);
	struct copier copier = { direct, &direct->bypasses[copy->threads++], buffer };
	while (!copy->chunks.done && !copy->error) {
		uint64_t unsettled_bytes = 0;
		int r = chunks_next(&copy->chunks, copy->chunk_bytes, chunk);
		copier.unreadable = r < 0;
		if (r >= 0)
			r = admit(direct, chunk->in_file, chunk->count, &unsettled_bytes);
		pthread_mutex_unlock(&copy->mutex);

		for (size_t i = 0; i < chunk->count && r >= 0; i++)
			r = copier_run(&copier, chunk->runs[i], chunk->in_file[i].start);
		int held = check_hold(direct);

		pthread_mutex_lock(&copy->mutex);
		writer_settle(direct->writer, unsettled_bytes);
		if ((r < 0 || held < 0) && chunk->start <= copy->first_missing) {
			copy->error = held ?: r;
			copy->first_missing = chunk->start;
			direct->unreadable = copier.unreadable && held >= 0;
		}
	}
	pthread_mutex_unlock(&copy->mutex);
	return NULL;
}

static unsigned count_threads(const struct direct *direct)
{
	bool alone = direct->in_order.write || direct->touched_bytes < 2 * MIB;
	return alone ? 1 : threads_available(DIRECT_MAX_THREADS);
}

static int run_pass(struct direct *direct, enum pass pass)
{
	AUTO_FREE struct copy *copy = must(malloc(sizeof(*copy)));
	*copy = (struct copy){ direct, PTHREAD_MUTEX_INITIALIZER, .first_missing = UNLIMITED };
	chunks_open(&copy->chunks, direct->head, direct->process, pass, direct->position);

	/* A core of a few chunks is cut finer, so that every thread has its share. */
	unsigned threads = count_threads(direct);
	uint64_t share_bytes = align_up(direct->touched_bytes / threads / 4, MIB);
	copy->chunk_bytes = align_up(MIN(direct->writer->options.chunk_bytes, share_bytes), page_bytes());

	threads_run(threads, work, copy);
	chunks_close(&copy->chunks);
	if (copy->error && pass != PASS_CHANGEABLE)
		direct->position = copy->first_missing;
	return copy->error;
}

static int put_admitted(struct direct *direct, const void *data, struct range range)
{
	uint64_t unsettled_bytes = 0;
	int r = admit(direct, &range, range_bytes(range) > 0, &unsettled_bytes);
	if (r >= 0)
		r = copier_put(direct, data, range_bytes(range), range.start);
	writer_settle(direct->writer, unsettled_bytes);
	if (r >= 0)
		direct->position = range.end;
	return r;
}

static void open_roads(struct direct *direct)
{
	/* Huge notes leave no memory for the buffers. */
	if (!direct->in_order.write && direct->input->prefix_bytes < CORE_MAX_HEAD_BYTES / 2)
		roads_open(&direct->roads, direct->writer->fd, direct->touched_bytes, count_threads(direct));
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

static int copy_memory(struct direct *direct)
{
	open_roads(direct);
	if (!direct->early)
		return run_pass(direct, PASS_ALL);

	int r = run_pass(direct, PASS_CHANGEABLE);
	if (r < 0)
		return r;
	early_release(direct->early, direct->input);
	r = run_pass(direct, PASS_PRIVATE);
	return early_was_wiped(direct->early) ? -EOWNERDEAD : r;
}

int direct_copy(struct direct *direct)
{
	const struct core_head *head = direct->head;
	direct->roads = ROADS_NONE;
	uint8_t tail[sizeof(Elf64_Shdr)];
	size_t tail_bytes = core_head_encode_tail(head, tail);
	int r = put_admitted(direct, direct->input->prefix, (struct range){ 0, head->notes.end });
	if (r >= 0)
		r = copy_memory(direct);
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
