/* Seekable zstd. Data frames carry a checksum; a frame of zeros is known by its exact bytes. */
#include "archive/seekable.h"

#include <endian.h>

#include "base/io.h"

#define SKIPPABLE_MAGIC 0x184D2A5E
#define SEEKABLE_MAGIC 0x8F92EAB1
#define TABLE_HEADER_BYTES 8
#define TABLE_FOOTER_BYTES 9
#define PACKED_MAX_BYTES ZSTD_COMPRESSBOUND(FRAME_DATA_BYTES)
#define FLAGS_OFFSET 4
#define CHECKSUM_FLAG 0x04

static uint8_t *put_u32(uint8_t *out, uint32_t value)
{
	return mempcpy(out, &(uint32_t){ htole32(value) }, sizeof(value));
}

static uint32_t get_u32(const uint8_t *in)
{
	return le32toh(word_decode(in, sizeof(uint32_t)));
}

/* The same run-length block over and over (RFC 8878, 3.1.1.2), so no zero is ever looked at. */
static size_t zero_frame(uint8_t *frame, uint64_t length)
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

void packer_open(struct packer *packer, struct sink sink, int level)
{
	*packer = (struct packer){ sink, must(ZSTD_createCCtx()), must(malloc(FRAME_DATA_BYTES)),
		                   must(malloc(PACKED_MAX_BYTES)) };
	ZSTD_CCtx_setParameter(packer->context, ZSTD_c_compressionLevel, level);
	ZSTD_CCtx_setParameter(packer->context, ZSTD_c_checksumFlag, 1);
}

static int emit(struct packer *packer, const void *data, size_t length)
{
	packer->packed_bytes += length;
	return packer->sink.write(packer->sink.context, data, length, packer->packed_bytes - length);
}

static int emit_frame(struct packer *packer, size_t packed_bytes, uint64_t plain_bytes)
{
	if (packer->table_words / 2 == SEEK_TABLE_MAX_FRAMES)
		return -EFBIG;
	*APPEND(packer->table, packer->table_words) = htole32(packed_bytes);
	*APPEND(packer->table, packer->table_words) = htole32(plain_bytes);
	return emit(packer, packer->packed, packed_bytes);
}

static int flush_data(struct packer *packer)
{
	if (packer->filled_bytes == 0)
		return 0;
	size_t length =
		ZSTD_compress2(packer->context, packer->packed, PACKED_MAX_BYTES, packer->plain, packer->filled_bytes);
	return ZSTD_isError(length) ? -ENOMEM : emit_frame(packer, length, TAKE(packer->filled_bytes, 0));
}

/* data is NULL for zeros. */
static int add_data(struct packer *packer, const uint8_t *data, size_t length)
{
	for (size_t done = 0; done < length;) {
		size_t step = MIN(length - done, FRAME_DATA_BYTES - packer->filled_bytes);
		if (data)
			memcpy(packer->plain + packer->filled_bytes, data + done, step);
		else
			memset(packer->plain + packer->filled_bytes, 0, step);
		packer->filled_bytes += step;
		done += step;

		int r = packer->filled_bytes == FRAME_DATA_BYTES ? flush_data(packer) : 0;
		if (r < 0)
			return r;
	}
	packer->plain_bytes += length;
	return 0;
}

static int add_zeros_until(struct packer *packer, uint64_t offset)
{
	if (offset < packer->plain_bytes)
		return -ESPIPE;

	/* Short runs stay in the data frame. "Short" grows with the table, which keeps that small. */
	uint64_t length = offset - packer->plain_bytes;
	if (length < (256 * KIB) << MIN(packer->table_words >> 18, 4U))
		return add_data(packer, NULL, length);

	int r = flush_data(packer);
	for (uint64_t step; r >= 0 && length > 0; length -= step) {
		step = MIN(length, FRAME_ZEROS_BYTES);
		r = emit_frame(packer, zero_frame(packer->packed, step), step);
	}
	packer->plain_bytes = offset;
	return r;
}

int packer_write(void *context, const void *data, size_t length, uint64_t offset)
{
	for (size_t start, end = 0; (start = block_run_end(data, end, length, offset, true)) < length;) {
		end = block_run_end(data, start, length, offset, false);
		int r = add_zeros_until(context, offset + start);
		if (r >= 0)
			r = add_data(context, (const uint8_t *)data + start, end - start);
		if (r < 0)
			return r;
	}
	return 0;
}

int packer_finish(struct packer *packer, uint64_t plain_bytes)
{
	int r = add_zeros_until(packer, plain_bytes);
	if (r >= 0)
		r = flush_data(packer);

	size_t table_bytes = packer->table_words * sizeof(uint32_t);
	uint8_t header[TABLE_HEADER_BYTES], footer[TABLE_FOOTER_BYTES] = { 0 };
	put_u32(put_u32(header, SKIPPABLE_MAGIC), table_bytes + sizeof(footer));
	put_u32(put_u32(footer, packer->table_words / 2) + 1, SEEKABLE_MAGIC);
	if (r >= 0)
		r = emit(packer, header, sizeof(header));
	if (r >= 0 && table_bytes > 0)
		r = emit(packer, packer->table, table_bytes);
	return r < 0 ? r : emit(packer, footer, sizeof(footer));
}

void packer_close(struct packer *packer)
{
	ZSTD_freeCCtx(packer->context);
	free(packer->plain);
	free(packer->packed);
	free(packer->table);
	*packer = (struct packer){ 0 };
}

int seek_table_read(struct seek_table *ret, struct source file, uint64_t file_bytes)
{
	uint8_t footer[TABLE_FOOTER_BYTES];
	int r = file_bytes < sizeof(footer) ? -EBADMSG
	                                    : source_read(file, footer, sizeof(footer), file_bytes - sizeof(footer));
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
	struct seek_table table = { must(calloc(count + 1, sizeof(struct frame))), count };
	uint64_t offset = 0, plain = 0;
	for (size_t i = 0; i < count; i++) {
		const uint8_t *entry = raw + TABLE_HEADER_BYTES + 8 * i;
		uint32_t packed_bytes = get_u32(entry), plain_bytes = get_u32(entry + 4);
		if (packed_bytes < 8 || packed_bytes > PACKED_MAX_BYTES || plain_bytes == 0 ||
		    plain_bytes > FRAME_ZEROS_BYTES)
			return -EBADMSG;
		table.frames[i] = (struct frame){ { plain, plain + plain_bytes }, offset, packed_bytes };
		offset += packed_bytes;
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

int unpacker_load(struct unpacker *unpacker, struct source file, const struct frame *frame)
{
	if (unpacker->frame == frame)
		return 0;
	if (!unpacker->context)
		*unpacker = (struct unpacker){ must(ZSTD_createDCtx()), must(malloc(FRAME_DATA_BYTES)),
			                       must(malloc(PACKED_MAX_BYTES)) };

	unpacker->frame = NULL;
	int r = source_read(file, unpacker->packed, frame->packed_bytes, frame->offset);
	if (r < 0)
		return r;

	uint64_t plain_bytes = range_bytes(frame->plain);
	unpacker->zeros = !(unpacker->packed[FLAGS_OFFSET] & CHECKSUM_FLAG);
	bool is_sound;
	if (unpacker->zeros)
		is_sound = zero_frame(unpacker->plain, plain_bytes) == frame->packed_bytes &&
		           memcmp(unpacker->plain, unpacker->packed, frame->packed_bytes) == 0;
	else
		is_sound = ZSTD_decompressDCtx(unpacker->context, unpacker->plain, FRAME_DATA_BYTES, unpacker->packed,
		                               frame->packed_bytes) == plain_bytes;
	if (!is_sound)
		return -EBADMSG;
	unpacker->frame = frame;
	return 0;
}

void unpacker_free(struct unpacker *unpacker)
{
	ZSTD_freeDCtx(unpacker->context);
	free(unpacker->plain);
	free(unpacker->packed);
	*unpacker = (struct unpacker){ 0 };
}
