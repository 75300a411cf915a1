/* Seekable zstd. Data frames carry a checksum; a frame of zeros is known by its exact bytes. */
#include "store/corefile/seekable.h"

#include <endian.h>

#include "base/io.h"
#include "base/thread.h"

#define SKIPPABLE_MAGIC 0x184D2A5E
#define SEEKABLE_MAGIC 0x8F92EAB1
#define TABLE_HEADER_BYTES 8
#define TABLE_FOOTER_BYTES 9

static uint8_t *put_u32(uint8_t *out, uint32_t value)
{
	return mempcpy(out, &(uint32_t){ htole32(value) }, sizeof(value));
}

static uint32_t get_u32(const uint8_t *in)
{
	uint32_t value;
	memcpy(&value, in, sizeof(value));
	return le32toh(value);
}

/* The same run-length block over and over (RFC 8878, 3.1.1.2), so no zero is ever looked at. */
size_t zero_frame(uint8_t *frame, uint64_t length)
{
	enum {
		WITH_CONTENT_SIZE = 0x80,
		WINDOW_128K = 7 << 3,
		RLE_BLOCK = 1 << 1
	};

	uint8_t *out = put_u32(frame, ZSTD_MAGICNUMBER);
	*out++ = WITH_CONTENT_SIZE;
	*out++ = WINDOW_128K;
	out = put_u32(out, length);
	while (length > 0) {
		uint32_t step = MIN(length, ZSTD_BLOCKSIZE_MAX);
		length -= step;
		out = put_u32(out, step << 3 | RLE_BLOCK | (length == 0)); /* its top byte is the one repeated */
	}
	return out - frame;
}

void frame_job_open(struct frame_job *job, int level)
{
	*job = (struct frame_job){
		.context = must(ZSTD_createCCtx()),
		.plain = must(malloc(FRAME_DATA_BYTES)),
		.compressed = must(malloc(COMPRESSED_MAX_BYTES)),
	};
	ZSTD_CCtx_setParameter(job->context, ZSTD_c_compressionLevel, level);
	ZSTD_CCtx_setParameter(job->context, ZSTD_c_checksumFlag, 1);
}

void *frame_job_run(void *argument)
{
	struct frame_job *job = argument;
	job->result = ZSTD_compress2(job->context, job->compressed, COMPRESSED_MAX_BYTES, job->plain, job->plain_bytes);
	return NULL;
}

static void await_job(struct frame_job *job)
{
	if (TAKE(job->has_thread, false))
		pthread_join(job->thread, NULL);
}

void frame_job_close(struct frame_job *job)
{
	await_job(job);
	ZSTD_freeCCtx(job->context);
	free(job->plain);
	free(job->compressed);
	*job = (struct frame_job){ 0 };
}

void compressor_open(struct compressor *compressor, struct sink sink, int level, unsigned threads)
{
	assert(threads <= COMPRESSOR_MAX_THREADS);
	*compressor = (struct compressor){ .sink = sink, .job_count = 1 };
	if (threads > 1)
		compressor->job_count = threads + 1;
	FOREACH_N(job, compressor->jobs, compressor->job_count)
		frame_job_open(job, level);
}

static int emit(struct compressor *compressor, const void *data, size_t length)
{
	compressor->compressed_bytes += length;
	return sink_write(compressor->sink, data, length, compressor->compressed_bytes - length);
}

static int emit_frame(struct compressor *compressor, const uint8_t *frame, size_t compressed_bytes,
                      uint64_t plain_bytes)
{
	if (compressor->table_words / 2 == SEEK_TABLE_MAX_FRAMES)
		return -EFBIG;
	*APPEND(compressor->table, compressor->table_words) = htole32(compressed_bytes);
	*APPEND(compressor->table, compressor->table_words) = htole32(plain_bytes);
	return emit(compressor, frame, compressed_bytes);
}

/* Starts the job that was being filled, if it has data. The next in the ring is the oldest, and its frame goes out. */
static int turn_ring(struct compressor *compressor)
{
	struct frame_job *job = &compressor->jobs[compressor->filling];
	if (job->plain_bytes > 0 && compressor->job_count > 1)
		job->has_thread = thread_start(&job->thread, frame_job_run, job) >= 0;
	if (job->plain_bytes > 0 && !job->has_thread)
		frame_job_run(job);

	compressor->filling = (compressor->filling + 1) % compressor->job_count;
	job = &compressor->jobs[compressor->filling];
	await_job(job);
	size_t plain_bytes = TAKE(job->plain_bytes, 0);
	if (plain_bytes == 0)
		return 0;
	if (ZSTD_isError(job->result))
		return -ENOMEM; /* with a buffer of the worst case's size, nothing else can fail */
	return emit_frame(compressor, job->compressed, job->result, plain_bytes);
}

static int flush_data(struct compressor *compressor)
{
	int r = 0;
	for (size_t i = 0; i < compressor->job_count && r == 0; i++)
		r = turn_ring(compressor);
	return r;
}

/* data is NULL for zeros. */
static int add_data(struct compressor *compressor, const uint8_t *data, size_t length)
{
	for (size_t done = 0; done < length;) {
		struct frame_job *job = &compressor->jobs[compressor->filling];
		size_t step = MIN(length - done, FRAME_DATA_BYTES - job->plain_bytes);
		if (data)
			memcpy(job->plain + job->plain_bytes, data + done, step);
		else
			memset(job->plain + job->plain_bytes, 0, step);
		job->plain_bytes += step;
		done += step;

		if (job->plain_bytes == FRAME_DATA_BYTES) {
			int r = turn_ring(compressor);
			if (r != 0)
				return r;
		}
	}
	compressor->plain_bytes += length;
	return 0;
}

static int add_zeros_until(struct compressor *compressor, uint64_t offset)
{
	if (offset < compressor->plain_bytes)
		return -ESPIPE;

	/* Short runs stay in the data frame. "Short" grows with the table, which keeps that small. */
	uint64_t length = offset - compressor->plain_bytes;
	if (length < (256 * KIB) << MIN(compressor->table_words >> 18, 4U))
		return add_data(compressor, NULL, length);

	int r = flush_data(compressor);
	uint8_t *frame = compressor->jobs[compressor->filling].compressed;
	for (uint64_t step; r == 0 && length > 0; length -= step) {
		step = MIN(length, FRAME_ZEROS_BYTES);
		r = emit_frame(compressor, frame, zero_frame(frame, step), step);
	}
	compressor->plain_bytes = offset;
	return r;
}

static int add_bytes(void *compressor, const void *data, size_t length, uint64_t offset)
{
	size_t start = block_run_end(data, 0, length, offset, true);
	while (start < length) {
		size_t end = block_run_end(data, start, length, offset, false);
		int r = add_zeros_until(compressor, offset + start);
		if (r == 0)
			r = add_data(compressor, (const uint8_t *)data + start, end - start);
		if (r != 0)
			return r;
		start = block_run_end(data, end, length, offset, true);
	}
	return 0;
}

struct sink compressor_sink(struct compressor *compressor)
{
	return (struct sink){ .write = add_bytes, .context = compressor };
}

int compressor_finish(struct compressor *compressor, uint64_t plain_bytes)
{
	int r = add_zeros_until(compressor, plain_bytes);
	if (r == 0)
		r = flush_data(compressor);
	if (r != 0)
		return r;

	size_t table_bytes = compressor->table_words * sizeof(uint32_t);
	uint8_t header[TABLE_HEADER_BYTES], footer[TABLE_FOOTER_BYTES] = { 0 };
	put_u32(put_u32(header, SKIPPABLE_MAGIC), table_bytes + sizeof(footer));
	put_u32(put_u32(footer, compressor->table_words / 2) + 1, SEEKABLE_MAGIC);
	r = emit(compressor, header, sizeof(header));
	if (r == 0 && table_bytes > 0)
		r = emit(compressor, compressor->table, table_bytes);
	if (r != 0)
		return r;
	return emit(compressor, footer, sizeof(footer));
}

void compressor_close(struct compressor *compressor)
{
	FOREACH_N(job, compressor->jobs, compressor->job_count)
		frame_job_close(job);
	free(compressor->table);
	*compressor = (struct compressor){ 0 };
}

int seek_table_read(struct seek_table *ret, struct source file, uint64_t file_bytes)
{
	uint8_t footer[TABLE_FOOTER_BYTES];
	if (file_bytes < sizeof(footer))
		return -EBADMSG;
	int r = source_read(file, footer, sizeof(footer), file_bytes - sizeof(footer));
	if (r < 0)
		return r;

	uint64_t count = get_u32(footer), table_bytes = TABLE_HEADER_BYTES + 8 * count + sizeof(footer);
	if (get_u32(footer + 5) != SEEKABLE_MAGIC || footer[4] != 0 || count > SEEK_TABLE_MAX_FRAMES ||
	    table_bytes > file_bytes)
		return -EBADMSG;

	AUTO_FREE uint8_t *raw = must(malloc(table_bytes));
	r = source_read(file, raw, table_bytes, file_bytes - table_bytes);
	if (r < 0)
		return r;

	AUTO(seek_table_free)
	struct seek_table table = { .frames = must(calloc(count + 1, sizeof(struct frame))), .count = count };
	uint64_t offset = 0, plain = 0;
	for (size_t i = 0; i < count; i++) {
		const uint8_t *entry = raw + TABLE_HEADER_BYTES + 8 * i;
		uint32_t compressed_bytes = get_u32(entry), plain_bytes = get_u32(entry + 4);
		if (compressed_bytes < 8 || compressed_bytes > COMPRESSED_MAX_BYTES || plain_bytes == 0 ||
		    plain_bytes > FRAME_ZEROS_BYTES)
			return -EBADMSG;
		table.frames[i] = (struct frame){ .plain = { plain, plain + plain_bytes },
			                          .offset = offset,
			                          .compressed_bytes = compressed_bytes };
		offset += compressed_bytes;
		plain += plain_bytes;
	}
	if (get_u32(raw) != SKIPPABLE_MAGIC || get_u32(raw + 4) != table_bytes - TABLE_HEADER_BYTES ||
	    offset != file_bytes - table_bytes)
		return -EBADMSG;
	*ret = TAKE(table, (struct seek_table){ 0 });
	return 0;
}

void seek_table_free(struct seek_table *table)
{
	free(table->frames);
	*table = (struct seek_table){ 0 };
}

bool frame_is_zeros(const struct frame *frame, struct source file)
{
	uint8_t flags;
	return source_read(file, &flags, 1, frame->offset + FLAGS_OFFSET) >= 0 && !(flags & CHECKSUM_FLAG);
}
