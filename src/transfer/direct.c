/*
 * Method=direct. The headers and notes come from the stream, and the touched pages from the process. Each thread takes
 * the next chunk of them and has it admitted, under a mutex, and then copies that chunk on its own.
 *
 * A SIGKILL can abort the dump at any moment, and the process's exit then changes and frees its memory. So bytes count
 * as right only once the process has been found still held after they were read.
 */
#include "transfer/direct.h"

#include "base/thread.h"
#include "store/pieces.h"
#include "transfer/chunks.h"
#include "transfer/early.h"

/* Writes to one file take turns, so more threads only wait. */
#define MAX_THREADS 4
#define MIN_BYTES_FOR_THREADS (2 * MIB)
/* At most so much of what each thread has read is lost when the dump is aborted. */
#define CHECK_EVERY_BYTES (4 * MIB)
#define IN_ORDER_CHUNK_BYTES MIB

/* What the threads share. */
struct copy {
	const struct core_origin *origin;
	struct writer *file;
	struct early early;
	uint64_t chunk_bytes;
	unsigned thread_count;
	struct piece_writer writers[MAX_THREADS];

	pthread_mutex_t mutex;
	pthread_cond_t chunk_ended;
	unsigned started_threads, copying_threads;
	struct chunks chunks;
	struct transfer_result failure; /* the one that lies first in the file */
};

/* STOP_NONE if all that has been read so far is as it was at the crash. */
static enum stop check_hold(const struct core_origin *origin, bool released_early)
{
	bool is_intact =
		released_early || (intake_is_held(origin->intake) && process_is_still_dumping(origin->process));
	enum stop time_limit = stop_by_time_limit(origin->intake);
	if (time_limit == STOP_NONE && !is_intact)
		return STOP_DUMP_ABORTED;
	return time_limit;
}

/* Copies the start of a run, and moves the run past it. */
static struct transfer_result copy_piece(struct copy *copy, struct piece_writer *writer, struct page_run *run,
                                         uint64_t offset)
{
	struct piece piece =
		piece_take(writer, (struct range){ .start = offset, .end = offset + range_bytes(run->memory) });
	/* Reads that overlap would keep the address space alive between them. */
	if (early_has_given_up(&copy->early))
		return stopped(STOP_MEMORY_GIVEN_UP, 0, 0);

	struct page_run pages = *run;
	pages.memory.end = pages.memory.start + piece.length;
	run->memory.start = pages.memory.end;

	int r = memory_read_run(copy->origin->process, pages, !copy->early.released, piece.buffer);
	if (r < 0)
		return stopped(STOP_MEMORY_UNREADABLE, r, offset);
	if (copy->early.released)
		early_restore(&copy->early, pages.memory, piece.buffer);

	r = piece_write(writer, piece);
	if (r < 0)
		return stopped_by_write(r, offset);
	intake_note_progress(copy->origin->intake);
	return stopped(STOP_NONE, 0, offset + piece.length);
}

/* Gives the result if the process is still held. Otherwise the core ends where that was last known. */
static struct transfer_result confirm(const struct copy *copy, struct transfer_result result, uint64_t confirmed_bytes)
{
	if (early_has_given_up(&copy->early))
		return stopped(STOP_MEMORY_GIVEN_UP, 0, 0);
	enum stop stop = check_hold(copy->origin, copy->early.released);
	if (stop != STOP_NONE)
		return stopped(stop, 0, confirmed_bytes);
	return result;
}

static struct transfer_result copy_chunk(struct copy *copy, struct piece_writer *writer, const struct chunk *chunk)
{
	struct transfer_result result = stopped(STOP_NONE, 0, chunk->start);
	uint64_t confirmed_bytes = chunk->start, unchecked_bytes = 0;

	for (size_t i = 0; i < chunk->count; i++) {
		struct page_run run = chunk->runs[i];
		for (uint64_t offset = chunk->in_file[i].start; range_bytes(run.memory) > 0;
		     offset = result.good_bytes) {
			result = copy_piece(copy, writer, &run, offset);
			unchecked_bytes += result.good_bytes - offset;
			if (result.stop == STOP_NONE && unchecked_bytes < CHECK_EVERY_BYTES)
				continue;

			result = confirm(copy, result, confirmed_bytes);
			if (result.stop != STOP_NONE)
				return result;
			confirmed_bytes = result.good_bytes;
			unchecked_bytes = 0;
		}
	}
	/* Even an empty chunk is confirmed: memory that has been freed looks like holes. */
	return confirm(copy, result, confirmed_bytes);
}

static void note_failure(struct copy *copy, struct transfer_result result)
{
	if (result.stop != STOP_NONE &&
	    (copy->failure.stop == STOP_NONE || result.good_bytes < copy->failure.good_bytes))
		copy->failure = result;
}

static struct transfer_result take_chunk(struct copy *copy, struct chunk *chunk, uint64_t *ret_unsettled_bytes)
{
	int r = chunks_next(&copy->chunks, copy->chunk_bytes, chunk);
	if (r < 0)
		return confirm(copy, stopped(STOP_MEMORY_UNREADABLE, r, chunk->start), chunk->start);
	if (chunk->count > 0)
		r = writer_admit(copy->file, chunk->in_file, chunk->count, ret_unsettled_bytes);

	/*
	 * What other threads have written of their chunks counts twice until they end: as used, and as still to
	 * come.
	 */
	while (r == WRITE_AT_FLOOR && copy->copying_threads > 0) {
		pthread_cond_wait(&copy->chunk_ended, &copy->mutex);
		writer_settle(copy->file, *ret_unsettled_bytes);
		r = writer_admit(copy->file, chunk->in_file, chunk->count, ret_unsettled_bytes);
	}
	if (r != 0)
		return stopped_by_write(r, chunk->start);
	return stopped(STOP_NONE, 0, chunk->start);
}

static void *copy_chunks(void *argument)
{
	struct copy *copy = argument;
	AUTO_FREE struct chunk *chunk = must(malloc(sizeof(*chunk)));

	pthread_mutex_lock(&copy->mutex);
	struct piece_writer *writer = &copy->writers[copy->started_threads++];
	while (!copy->chunks.done && copy->failure.stop == STOP_NONE) {
		uint64_t unsettled_bytes = 0;
		struct transfer_result result = take_chunk(copy, chunk, &unsettled_bytes);
		if (result.stop == STOP_NONE) {
			copy->copying_threads++;
			pthread_mutex_unlock(&copy->mutex);
			result = copy_chunk(copy, writer, chunk);
			pthread_mutex_lock(&copy->mutex);
			copy->copying_threads--;
			pthread_cond_broadcast(&copy->chunk_ended);
		}
		writer_settle(copy->file, unsettled_bytes);
		note_failure(copy, result);
	}
	pthread_mutex_unlock(&copy->mutex);
	return NULL;
}

static void copy_part(struct copy *copy, struct memory_part part)
{
	copy->started_threads = 0;
	chunks_open(&copy->chunks, copy->origin->head, copy->origin->process, part);
	threads_run(copy->thread_count, copy_chunks, copy);
	chunks_close(&copy->chunks);
}

/* For the few bytes that are not the process's memory. */
static void write_bytes(struct copy *copy, const void *data, struct range range)
{
	if (range_bytes(range) == 0)
		return;

	uint64_t unsettled_bytes = 0;
	int r = writer_admit(copy->file, &range, 1, &unsettled_bytes);
	if (r == 0)
		r = sink_write(sink_from_fd(&copy->file->fd), data, range_bytes(range), range.start);
	writer_settle(copy->file, unsettled_bytes);
	if (r != 0)
		note_failure(copy, stopped_by_write(r, range.start));
}

static void copy_around_release(struct copy *copy)
{
	const struct core_origin *origin = copy->origin;
	copy_part(copy, (struct memory_part){ .permit = origin->early, .is_deferred = false });
	if (copy->failure.stop != STOP_NONE) {
		/* The private memory between what has been copied is missing. */
		copy->failure = stopped(copy->failure.stop, copy->failure.error, origin->head->notes.end);
		return;
	}
	early_release(&copy->early, origin->intake);
	copy_part(copy, (struct memory_part){ .permit = origin->early, .is_deferred = true });
}

static void copy_memory(struct copy *copy)
{
	if (copy->origin->early && early_prepare(&copy->early, copy->origin, copy->file->store))
		copy_around_release(copy);
	else
		copy_part(copy, (struct memory_part){ 0 });

	enum stop stop = early_finish(&copy->early);
	if (stop != STOP_NONE)
		copy->failure = stopped(stop, 0, 0);
}

static struct transfer_result finish(const struct core_origin *origin, struct transfer_result failure)
{
	uint64_t core_bytes = origin->head->core_bytes;
	if (failure.stop == STOP_NONE)
		return stopped(STOP_AT_END, 0, core_bytes);
	/* The failure may have come in the last chunk, after all its bytes. Such a file must not look whole. */
	return stopped(failure.stop, failure.error, MIN(failure.good_bytes, core_bytes - 1));
}

static void start_copy(struct copy *copy, const struct core_origin *origin, struct writer *file, uint64_t touched_bytes)
{
	*copy = (struct copy){
		.origin = origin,
		.file = file,
		.early = EARLY_NONE,
		.thread_count = 1,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.chunk_ended = PTHREAD_COND_INITIALIZER,
	};
	if (touched_bytes >= MIN_BYTES_FOR_THREADS)
		copy->thread_count = threads_available(MAX_THREADS);
	FOREACH_N(writer, copy->writers, copy->thread_count)
		piece_writer_open(writer, file);

	/* A core of a few chunks is cut finer, so that every thread has its share. */
	uint64_t share_bytes = align_up(touched_bytes / copy->thread_count / 4 + 1, MIB);
	copy->chunk_bytes = align_up(MIN(file->options.chunk_bytes, share_bytes), page_bytes());
}

struct transfer_result direct_copy(const struct core_origin *origin, struct writer *file, uint64_t touched_bytes)
{
	const struct core_head *head = origin->head;
	AUTO_FREE struct copy *copy = must(malloc(sizeof(*copy)));
	start_copy(copy, origin, file, touched_bytes);

	uint8_t tail[sizeof(Elf64_Shdr)];
	size_t tail_bytes = core_head_encode_tail(head, tail);
	write_bytes(copy, origin->intake->start, (struct range){ .start = 0, .end = head->notes.end });
	if (copy->failure.stop == STOP_NONE)
		copy_memory(copy);
	if (copy->failure.stop == STOP_NONE)
		write_bytes(copy, tail,
		            (struct range){ .start = head->core_bytes - tail_bytes, .end = head->core_bytes });

	/* The process need not wait for the writes that are still under way. */
	bool may_try_stream = copy->failure.stop == STOP_MEMORY_UNREADABLE;
	if (!may_try_stream)
		intake_release(origin->intake);
	FOREACH_N(writer, copy->writers, copy->thread_count) {
		uint64_t error_offset;
		int r = piece_writer_close(writer, &error_offset);
		if (r < 0)
			note_failure(copy, stopped_by_write(r, error_offset));
	}

	struct transfer_result result = finish(origin, copy->failure);
	result.released_early = copy->early.released;
	result.oom_unshielded = copy->early.oom_unshielded;
	result.not_early = copy->early.refusal;
	return result;
}

/* A sink cannot take bytes back, so the hold is checked before it gets them. */
static struct transfer_result pass_chunk(const struct core_origin *origin, struct chunks *chunks, uint8_t *buffer,
                                         struct sink sink)
{
	AUTO_FREE struct chunk *chunk = must(malloc(sizeof(*chunk)));
	int r = chunks_next(chunks, IN_ORDER_CHUNK_BYTES, chunk);
	uint8_t *next = buffer;
	for (size_t i = 0; i < chunk->count && r == 0; next += range_bytes(chunk->in_file[i++]))
		r = memory_read_run(origin->process, chunk->runs[i], true, next);

	enum stop stop = check_hold(origin, false);
	if (stop != STOP_NONE)
		return stopped(stop, 0, chunk->start);
	if (r < 0)
		return stopped(STOP_MEMORY_UNREADABLE, r, chunk->start);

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
	const struct core_head *head = origin->head;
	int r = sink_write(sink, origin->intake->start, head->notes.end, 0);
	if (r != 0)
		return stopped_by_write(r, 0);

	AUTO_FREE uint8_t *buffer = must(malloc(IN_ORDER_CHUNK_BYTES));
	AUTO(chunks_close) struct chunks chunks;
	chunks_open(&chunks, head, origin->process, (struct memory_part){ 0 });
	struct transfer_result result = { .stop = STOP_NONE };
	while (!chunks.done && result.stop == STOP_NONE)
		result = pass_chunk(origin, &chunks, buffer, sink);
	if (result.stop != STOP_MEMORY_UNREADABLE)
		intake_release(origin->intake);
	if (result.stop != STOP_NONE)
		return result;

	uint8_t tail[sizeof(Elf64_Shdr)];
	size_t tail_bytes = core_head_encode_tail(head, tail);
	r = sink_write(sink, tail, tail_bytes, head->core_bytes - tail_bytes);
	if (r != 0)
		return stopped_by_write(r, 0);
	return stopped(STOP_AT_END, 0, head->core_bytes);
}
