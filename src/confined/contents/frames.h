/* Unpacks the frames of a compressed core, whose format store/corefile/seekable.h describes. */
#pragma once

#include "store/corefile/seekable.h"

/* Holds one frame at a time. Zeroed, it is ready for use. */
struct decompressor {
	ZSTD_DCtx *context;
	uint8_t *plain, *compressed;
	const struct frame *frame;
	bool zeros; /* the frame is all zeros, and plain is not filled */
};

/* -EBADMSG if the frame is damaged. */
int decompressor_load(struct decompressor *decompressor, struct source file, const struct frame *frame);
void decompressor_free(struct decompressor *decompressor);
