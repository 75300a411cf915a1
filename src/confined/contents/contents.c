/* Reads a stored core. */
#include "contents/contents.h"

#include <stdatomic.h>

#include "base/io.h"
#include "base/thread.h"

#define PIECE_BYTES (256 * KIB)

static int contents_read(void *context, void *buffer, size_t length, uint64_t offset)
{
	struct contents *contents = context;
	const struct corefile *file = contents->file;
	if (!file->compressed)
		return pread_exact(file->fd, buffer, length, offset);

	for (uint8_t *out = buffer; length > 0;) {
		size_t index = range_search(file->table.frames, file->table.count, sizeof(struct frame), offset);
		if (index == file->table.count)
			return -ENODATA;
		const struct frame *frame = &file->table.frames[index];
		int r = decompressor_load(&contents->decompressor, source_from_fd(&file->fd), frame);
		if (r < 0)
			return r;

		size_t step = MIN(length, frame->plain.end - offset);
		if (contents->decompressor.zeros)
			memset(out, 0, step);
		else
			memcpy(out, contents->decompressor.plain + (offset - frame->plain.start), step);
		out += step;
		offset += step;
		length -= step;
	}
	return 0;
}

struct source contents_source(struct contents *contents)
{
	return (struct source){ .read = contents_read, .context = contents };
}

void contents_close(struct contents *contents)
{
	decompressor_free(&contents->decompressor);
}

struct decompression {
	const struct corefile *file;
	struct sink sink;
	bool in_order;
	pthread_mutex_t mutex;
	pthread_cond_t turn_ended;
	size_t turn; /* the frame that the sink gets next */
	atomic_size_t next;
	atomic_int error;
};

static void await_turn(struct decompression *job, size_t index)
{
	pthread_mutex_lock(&job->mutex);
	while (job->in_order && job->turn != index)
		pthread_cond_wait(&job->turn_ended, &job->mutex);
	pthread_mutex_unlock(&job->mutex);
}

static void end_turn(struct decompression *job, int result)
{
	pthread_mutex_lock(&job->mutex);
	if (job->error == 0)
		job->error = result;
	job->turn++;
	pthread_cond_broadcast(&job->turn_ended);
	pthread_mutex_unlock(&job->mutex);
}

static void *decompress_frames(void *argument)
{
	struct decompression *job = argument;
	AUTO(decompressor_free) struct decompressor decompressor = { 0 };
	int fd = job->file->fd;

	for (size_t i; !job->error && (i = job->next++) < job->file->table.count;) {
		const struct frame *frame = &job->file->table.frames[i];
		int r = decompressor_load(&decompressor, source_from_fd(&fd), frame);
		await_turn(job, i);
		if (r >= 0 && !decompressor.zeros && !job->error)
			r = sink_write(job->sink, decompressor.plain, range_bytes(frame->plain), frame->plain.start);
		end_turn(job, r);
	}
	return NULL;
}

static int copy_raw(int fd, struct range range, struct sink sink)
{
	if (range_bytes(range) == 0)
		return 0;

	AUTO_FREE uint8_t *buffer = must(malloc(PIECE_BYTES));
	for (uint64_t end; file_next_data(fd, range.end, &range.start, &end);) {
		while (range.start < end) {
			size_t step = MIN(PIECE_BYTES, end - range.start);
			int r = pread_exact(fd, buffer, step, range.start);
			if (r == 0)
				r = sink_write(sink, buffer, step, range.start);
			if (r != 0)
				return r;
			range.start += step;
		}
	}
	return 0;
}

static int copy(const struct corefile *file, struct sink sink, unsigned threads, bool in_order)
{
	if (!file->compressed)
		return copy_raw(file->fd, (struct range){ 0, file->size_bytes }, sink);

	struct decompression job = {
		.file = file,
		.sink = sink,
		.in_order = in_order,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.turn_ended = PTHREAD_COND_INITIALIZER,
	};
	threads_run(threads, decompress_frames, &job);
	return job.error;
}

int contents_copy(const struct corefile *file, struct sink sink, unsigned threads)
{
	return copy(file, sink, threads, true);
}

int contents_copy_in_any_order(const struct corefile *file, struct sink sink, unsigned threads)
{
	return copy(file, sink, threads, false);
}

struct comparison {
	int raw_fd;
	uint64_t checked_bytes;
	uint8_t *buffer;
};

static int expect_zeros(void *context, const void *data, size_t length, uint64_t offset)
{
	(void)context, (void)offset;
	if (!is_zero(data, length))
		return -EBADMSG;
	return 0;
}

static int compare_piece(void *context, const void *data, size_t length, uint64_t offset)
{
	struct comparison *comparison = context;
	int r = copy_raw(comparison->raw_fd, (struct range){ comparison->checked_bytes, offset },
	                 (struct sink){ .write = expect_zeros });
	if (r >= 0)
		r = pread_exact(comparison->raw_fd, comparison->buffer, length, offset);
	comparison->checked_bytes = offset + length;
	if (r >= 0 && memcmp(comparison->buffer, data, length) != 0)
		return -EBADMSG;
	return r;
}

int contents_compare(const struct corefile *compressed, const struct corefile *raw)
{
	if (compressed->size_bytes != raw->size_bytes)
		return -EBADMSG;

	AUTO_FREE uint8_t *buffer = must(malloc(FRAME_DATA_BYTES));
	struct comparison comparison = { .raw_fd = raw->fd, .buffer = buffer };
	int r = contents_copy(compressed, (struct sink){ .write = compare_piece, .context = &comparison }, 1);
	if (r < 0)
		return r;
	return compare_piece(&comparison, "", 0, raw->size_bytes);
}

int parsed_core_open(struct parsed_core *core, const struct corefile *file)
{
	core->contents.file = file;
	struct source source = contents_source(&core->contents);
	core->backing = (struct core_memory){ .head = &core->head, .backing = source, .by_offset = true };
	core->memory = core_memory_source(&core->backing);
	if (core_head_read(&core->head, source) != HEAD_VALID)
		return -EBADMSG;
	return core_notes_read(&core->notes, &core->head, source);
}

void parsed_core_close(struct parsed_core *core)
{
	contents_close(&core->contents);
	core_head_free(&core->head);
	core_notes_free(&core->notes);
}

/* Unpacks the frames of a compressed core. */

int decompressor_load(struct decompressor *decompressor, struct source file, const struct frame *frame)
{
	if (decompressor->frame == frame)
		return 0;
	if (!decompressor->context)
		*decompressor = (struct decompressor){
			.context = must(ZSTD_createDCtx()),
			.plain = must(malloc(FRAME_DATA_BYTES)),
			.compressed = must(malloc(COMPRESSED_MAX_BYTES)),
		};

	decompressor->frame = NULL;
	int r = source_read(file, decompressor->compressed, frame->compressed_bytes, frame->offset);
	if (r < 0)
		return r;

	uint64_t plain_bytes = range_bytes(frame->plain);
	decompressor->zeros = !(decompressor->compressed[FLAGS_OFFSET] & CHECKSUM_FLAG);
	bool is_sound;
	if (decompressor->zeros)
		is_sound = zero_frame(decompressor->plain, plain_bytes) == frame->compressed_bytes &&
		           memcmp(decompressor->plain, decompressor->compressed, frame->compressed_bytes) == 0;
	else
		is_sound = ZSTD_decompressDCtx(decompressor->context, decompressor->plain, FRAME_DATA_BYTES,
		                               decompressor->compressed, frame->compressed_bytes) == plain_bytes;
	if (!is_sound)
		return -EBADMSG;
	decompressor->frame = frame;
	return 0;
}

void decompressor_free(struct decompressor *decompressor)
{
	ZSTD_freeDCtx(decompressor->context);
	free(decompressor->plain);
	free(decompressor->compressed);
	*decompressor = (struct decompressor){ 0 };
}
