/*
 * Method=direct. The headers and notes come from the stream, and the touched pages from the process. Each thread takes
 * the next chunk of them and has it admitted, under a mutex, and then copies that chunk on its own.
 *
 * A SIGKILL can abort the dump at any moment, and the process's exit then changes and frees its memory. So bytes count
 * as right only once the process has been found still held after they were read.
 */
#include "transfer/direct.h"

#include "base/io.h"
#include "base/thread.h"
#include "release/early.h"
#include "transfer/chunks.h"
#include "writer/pieces.h"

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

	/* After an early release: what the core lacks, and why. Each range is the end of a segment in the file. */
	struct ranges missing;
	struct transfer_result shortfall;
};

/* STOP_NONE if all that has been read so far is as it was at the crash. */
static enum stop check_hold(const struct core_origin *origin, bool released_early)
{
	int r = 0;
	if (!released_early)
		r = process_check_dumping(origin->process);
	if (!released_early && !intake_is_held(origin->intake))
		r = -ESRCH;
	enum stop time_limit = stop_by_time_limit(origin->intake);
	if (time_limit != STOP_NONE || r >= 0)
		return time_limit;
	if (r == -ESRCH)
		return STOP_DUMP_ABORTED;
	return STOP_MEMORY_UNREADABLE; /* the stream needs no such check */
}

static void let_go(const struct core_origin *origin)
{
	origin->before_release(origin->context);
	intake_release(origin->intake);
}

/* Copies the start of a run, and moves the run past it. */
static struct transfer_result copy_piece(struct copy *copy, struct piece_writer *writer, struct page_run *run,
                                         uint64_t offset)
{
	struct piece piece =
		piece_take(writer, (struct range){ .start = offset, .end = offset + range_bytes(run->memory) });
	/* Reads that overlap would keep the address space alive between them. */
	if (early_has_given_up(&copy->early))
		return stopped(STOP_MEMORY_GIVEN_UP, 0, offset);

	struct page_run pages = *run;
	pages.memory.end = pages.memory.start + piece.length;
	run->memory.start = pages.memory.end;

	int r;
	if (copy->early.released)
		r = early_read(&copy->early, pages, piece.buffer);
	else
		r = memory_read_run(copy->origin->process, pages, true, piece.buffer);
	if (r < 0)
		return stopped(STOP_MEMORY_UNREADABLE, r, offset);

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
		return stopped(STOP_MEMORY_GIVEN_UP, 0, confirmed_bytes);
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
	chunks_open(&copy->chunks, copy->origin->core, copy->origin->process, part);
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
		if (!mapping || early_part_of(&copy->early, mapping) < last)
			continue;
		struct range rest = { .start = segment->offset, .end = segment->offset + segment->file_bytes };
		if (early_part_of(&copy->early, mapping) == last)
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

	/* Both architectures that are released early are little-endian. */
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

static void copy_around_release(struct copy *copy)
{
	const struct core_origin *origin = copy->origin;
	enum early_part part = PART_CHANGING;
	for (; part < PART_LOST; part++) {
		if (part == PART_SMALL)
			early_release(&copy->early, origin->intake);
		copy_part(copy, (struct memory_part){ .early = &copy->early, .which = part });
		if (copy->failure.stop != STOP_NONE)
			break;
	}

	bool may_try_stream = !copy->early.released && copy->failure.stop == STOP_MEMORY_UNREADABLE;
	if (part == PART_CHANGING || may_try_stream)
		copy->failure = stopped(copy->failure.stop, copy->failure.error, origin->core->summary.notes.end);
	else
		keep_what_was_copied(copy, part);
}

static void copy_memory(struct copy *copy)
{
	const struct core_origin *origin = copy->origin;
	if (origin->permit && early_prepare(&copy->early, origin->core))
		copy_around_release(copy);
	else
		copy_part(copy, (struct memory_part){ 0 });

	early_finish(&copy->early);
	if (copy->early.released && copy->early.was_wiped)
		copy->failure = stopped(STOP_MEMORY_WIPED, 0, 0);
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
	result.released_early = copy->early.released;
	result.oom_unshielded = copy->early.oom_unshielded;
	result.oom_kills = copy->early.oom_kills;
	result.not_early = hold_reason_text(copy->early.refusal);
	return result;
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
	copy->early.process = origin->process;
	copy->early.permit = origin->permit;
	copy->early.store = file->store;
	copy->early.core_bytes = touched_bytes;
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
	const struct core_facts *core = origin->core;
	AUTO_FREE struct copy *copy = must(malloc(sizeof(*copy)));
	start_copy(copy, origin, file, touched_bytes);

	size_t tail_bytes = core->summary.tail_bytes;
	write_bytes(copy, origin->intake->start, (struct range){ .start = 0, .end = core->summary.notes.end });
	if (copy->failure.stop == STOP_NONE)
		copy_memory(copy);
	if (copy->failure.stop == STOP_NONE)
		write_bytes(copy, core->summary.tail,
		            (struct range){ .start = core->summary.core_bytes - tail_bytes,
		                            .end = core->summary.core_bytes });

	/* The process need not wait for the writes that are still under way. */
	bool may_try_stream = copy->failure.stop == STOP_MEMORY_UNREADABLE;
	if (!may_try_stream && !copy->early.released)
		let_go(origin);
	FOREACH_N(writer, copy->writers, copy->thread_count) {
		uint64_t error_offset;
		int r = piece_writer_close(writer, &error_offset);
		if (r < 0)
			note_failure(copy, stopped_by_write(r, error_offset));
	}

	struct transfer_result result = finish(copy);
	ranges_free(&copy->missing);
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
	const struct core_facts *core = origin->core;
	int r = sink_write(sink, origin->intake->start, core->summary.notes.end, 0);
	if (r != 0)
		return stopped_by_write(r, 0);

	AUTO_FREE uint8_t *buffer = must(malloc(IN_ORDER_CHUNK_BYTES));
	AUTO(chunks_close) struct chunks chunks;
	chunks_open(&chunks, core, origin->process, (struct memory_part){ 0 });
	struct transfer_result result = { .stop = STOP_NONE };
	while (!chunks.done && result.stop == STOP_NONE)
		result = pass_chunk(origin, &chunks, buffer, sink);
	if (result.stop != STOP_MEMORY_UNREADABLE)
		let_go(origin);
	if (result.stop != STOP_NONE)
		return result;

	size_t tail_bytes = core->summary.tail_bytes;
	r = sink_write(sink, core->summary.tail, tail_bytes, core->summary.core_bytes - tail_bytes);
	if (r != 0)
		return stopped_by_write(r, 0);
	return stopped(STOP_AT_END, 0, core->summary.core_bytes);
}
