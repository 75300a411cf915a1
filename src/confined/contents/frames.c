/* Unpacks the frames of a compressed core. */
#include "contents/frames.h"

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
