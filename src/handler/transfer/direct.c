/*
 * Method=direct. The headers and notes come from the stream, and the touched pages from the process. Each thread takes
 * the next chunk of them and has it admitted, under a mutex, and then copies that chunk on its own.
 */
#include "handler/transfer/direct.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "handler/transfer/chunks.h"
#include "handler/transfer/pace.h"
#include "store/corefile/seekable.h"
#include "store/pieces.h"

/* Writes to one file take turns, so more threads only wait. */
#define MAX_THREADS 4
#define MIN_BYTES_FOR_THREADS (2 * MIB)
/* At most so much of what each thread has read is lost when the dump is aborted. */
#define CHECK_EVERY_BYTES (4 * MIB)
/* The pace is measured between chunks. */
#define PACED_CHUNK_BYTES (4 * MIB)
#define SAMPLE_BYTES (512 * KIB)

/* What the threads share. */
struct copy {
	const struct core_origin *origin;
	struct writer *file;
	uint64_t chunk_bytes;
	unsigned thread_count;
	struct piece_writer writers[MAX_THREADS];

	pthread_mutex_t mutex;
	pthread_cond_t chunk_ended;
	unsigned started_threads, copying_threads;
	struct chunks chunks;
	struct transfer_result failure; /* the one that lies first in the file */
	bool may_yield_to_compression;
	struct pace pace;
	struct frame_job sampler;

	/* If the process had gone: what the core lacks, and why. Each range is the end of a segment in the file. */
	struct ranges missing;
	struct transfer_result shortfall;
};

/* Copies the start of a run, and moves the run past it. */
static struct transfer_result copy_piece(struct copy *copy, struct piece_writer *writer, struct page_run *run,
                                         uint64_t offset)
{
	struct piece piece =
		piece_take(writer, (struct range){ .start = offset, .end = offset + range_bytes(run->memory) });
	struct page_run pages = *run;
	pages.memory.end = pages.memory.start + piece.length;
	run->memory.start = pages.memory.end;
	struct transfer_result read = origin_read(copy->origin, pages, piece.buffer, offset);
	if (read.stop != STOP_NONE)
		return read;

	int r = piece_write(writer, piece);
	if (r < 0)
		return stopped_by_write(r, offset);
	intake_note_progress(copy->origin->intake);
	return read;
}

/* Gives the result if what was read still counts. Otherwise the core ends where that was last known. */
static struct transfer_result confirm(const struct copy *copy, struct transfer_result result, uint64_t confirmed_bytes)
{
	enum stop stop = origin_check(copy->origin);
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

/* Compresses the start of a chunk, only to see how that would go. */
static struct pace_sample take_sample(struct copy *copy, const struct chunk *chunk)
{
	struct frame_job *job = &copy->sampler;
	if (!job->context)
		frame_job_open(job, LEVEL_IN_CAPTURE);
	job->plain_bytes = 0;
	for (size_t i = 0; i < chunk->count && job->plain_bytes < SAMPLE_BYTES; i++) {
		struct page_run run = chunk->runs[i];
		run.memory.end = MIN(run.memory.end, run.memory.start + SAMPLE_BYTES - job->plain_bytes);
		if (origin_read(copy->origin, run, job->plain + job->plain_bytes, 0).stop != STOP_NONE)
			break;
		job->plain_bytes += range_bytes(run.memory);
	}

	uint64_t start_usec = clock_read(CLOCK_THREAD_CPUTIME_ID);
	frame_job_run(job);
	return (struct pace_sample){ .plain_bytes = job->plain_bytes,
		                     .compressed_bytes =
		                             MIN(job->result, job->plain_bytes), /* an error is a huge number */
		                     .cpu_usec = clock_read(CLOCK_THREAD_CPUTIME_ID) - start_usec };
}

static bool compression_would_win(struct copy *copy, const struct chunk *chunk, uint64_t bytes)
{
	if (!copy->may_yield_to_compression || !pace_note(&copy->pace, bytes, clock_monotonic()))
		return false;
	return pace_judge(&copy->pace, take_sample(copy, chunk), clock_monotonic());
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
		uint64_t bytes = ranges_bytes(&(struct ranges){ .items = chunk->in_file, .count = chunk->count });
		if (result.stop == STOP_NONE && !copy->chunks.done && compression_would_win(copy, chunk, bytes))
			result.stop = STOP_DISK_IS_SLOW;
		note_failure(copy, result);
	}
	pthread_mutex_unlock(&copy->mutex);
	return NULL;
}

/* part is NULL for all the memory. */
static void copy_part(struct copy *copy, const enum early_part *part)
{
	copy->started_threads = 0;
	chunks_open(&copy->chunks, copy->origin, part);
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

/* The copy has failed in this part, or is at its end if that is PART_LOST. */
static void find_missing(struct copy *copy, enum early_part last)
{
	const struct core_facts *core = copy->origin->core;
	FOREACH_SEGMENT(segment, core)
	{
		const struct mapping *mapping = segment_mapping(segment, copy->origin->process);
		if (!mapping || early_part_of(copy->origin->early, mapping) < last)
			continue;
		struct range rest = { .start = segment->offset, .end = segment->offset + segment->file_bytes };
		if (early_part_of(copy->origin->early, mapping) == last)
			rest.start = MAX(rest.start, copy->failure.good_bytes);
		ranges_add(&copy->missing, rest);
	}
	ranges_normalize(&copy->missing);
}

/* Has a segment end where its missing bytes start. A debugger would show memory that it names and lacks as zeros. */
static void shorten_segment(uint8_t *headers, const struct core_facts *core, const struct segment *segment,
                            const struct ranges *missing)
{
	size_t word_bytes = core->summary.word_bytes;
	size_t index = range_search(missing->items, missing->count, sizeof(struct range), segment->offset);
	if (index == missing->count || missing->items[index].start >= segment->offset + segment->file_bytes ||
	    segment->file_bytes == 0 || segment->sizes_offset + 2 * word_bytes > core->summary.notes.start)
		return;

	/* corecatch runs only on little-endian machines. */
	uint64_t size = sub_or_zero(missing->items[index].start, segment->offset);
	memcpy(headers + segment->sizes_offset, &size, word_bytes);
	memcpy(headers + segment->sizes_offset + word_bytes, &size, word_bytes);
}

/* The parts lie all over the file. So what has been copied stays, and the headers no longer name the rest. */
static void keep_what_was_copied(struct copy *copy, enum early_part last)
{
	const struct core_facts *core = copy->origin->core;
	find_missing(copy, last);
	copy->shortfall = TAKE(copy->failure, stopped(STOP_NONE, 0, 0));
	if (copy->missing.count == 0)
		return;
	if (copy->shortfall.stop == STOP_NONE)
		copy->shortfall.stop = STOP_FILE_CHANGED;

	AUTO_FREE uint8_t *headers = must(malloc(core->summary.notes.start));
	memcpy(headers, copy->origin->intake->start, core->summary.notes.start);
	FOREACH_SEGMENT(segment, core)
	shorten_segment(headers, core, segment, &copy->missing);
	int r = pwrite_all(copy->file->fd, headers, core->summary.notes.start, 0);
	if (r < 0)
		note_failure(copy, stopped_by_write(r, 0));
}

static void copy_memory(struct copy *copy)
{
	if (!copy->origin->early) {
		copy_part(copy, NULL);
		return;
	}

	enum early_part part = PART_SMALL;
	for (; part < PART_LOST; part++) {
		copy_part(copy, &part);
		if (copy->failure.stop != STOP_NONE)
			break;
	}
	keep_what_was_copied(copy, part);
}

static struct transfer_result finish(const struct copy *copy)
{
	uint64_t core_bytes = copy->origin->core->summary.core_bytes;
	struct transfer_result result = stopped(STOP_AT_END, 0, core_bytes);
	if (copy->missing.count > 0)
		result = stopped(copy->shortfall.stop, copy->shortfall.error, core_bytes);
	/* The failure may have come in the last chunk, after all its bytes. Such a file must not look whole. */
	if (copy->failure.stop != STOP_NONE)
		result =
			stopped(copy->failure.stop, copy->failure.error, MIN(copy->failure.good_bytes, core_bytes - 1));

	result.missing_bytes = ranges_bytes(&copy->missing);
	return result;
}

static void start_copy(struct copy *copy, const struct core_origin *origin, struct writer *file, uint64_t touched_bytes)
{
	*copy = (struct copy){
		.origin = origin,
		.file = file,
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
	copy->pace = (struct pace){ .total_bytes = touched_bytes,
		                    .threads = threads_available(COMPRESSOR_MAX_THREADS),
		                    .since_usec = clock_monotonic() };
}

struct transfer_result direct_copy(const struct core_origin *origin, struct writer *file, uint64_t touched_bytes,
                                   bool may_yield_to_compression)
{
	const struct core_facts *core = origin->core;
	AUTO_FREE struct copy *copy = must(malloc(sizeof(*copy)));
	start_copy(copy, origin, file, touched_bytes);
	copy->may_yield_to_compression = may_yield_to_compression;
	if (may_yield_to_compression)
		copy->chunk_bytes = MIN(copy->chunk_bytes, PACED_CHUNK_BYTES);

	size_t tail_bytes = core->summary.tail_bytes;
	write_bytes(copy, origin->intake->start, (struct range){ .start = 0, .end = core->summary.notes.end });
	if (copy->failure.stop == STOP_NONE)
		copy_memory(copy);
	if (copy->failure.stop == STOP_NONE)
		write_bytes(copy, core->summary.tail,
		            (struct range){ .start = core->summary.core_bytes - tail_bytes,
		                            .end = core->summary.core_bytes });

	/* The process need not wait for the writes that are still under way. */
	if (copy->failure.stop != STOP_MEMORY_UNREADABLE && copy->failure.stop != STOP_DISK_IS_SLOW)
		origin_let_go(origin);
	FOREACH_N(writer, copy->writers, copy->thread_count) {
		uint64_t error_offset;
		int r = piece_writer_close(writer, &error_offset);
		if (r < 0)
			note_failure(copy, stopped_by_write(r, error_offset));
	}

	struct transfer_result result = finish(copy);
	ranges_free(&copy->missing);
	frame_job_close(&copy->sampler);
	return result;
}
