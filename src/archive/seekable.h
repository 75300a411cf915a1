/* Seekable zstd, which plain "zstd -d" reads: independent frames, then a table of their sizes. */
#pragma once

#include <zstd.h>

#include "elfcore/stacks.h"

#define FRAME_DATA_BYTES (4 * MIB)
#define FRAME_ZEROS_BYTES GIB
#define SEEK_TABLE_MAX_FRAMES (UINT64_C(1) << 22)

struct packer {
	struct sink sink;
	ZSTD_CCtx *context;
	uint8_t *plain, *packed;
	size_t filled_bytes;
	uint64_t plain_bytes, packed_bytes;
	uint32_t *table;
	size_t table_words;
};

void packer_open(struct packer *packer, struct sink sink, int level);
/* A sink; context is the packer. Offsets must rise, and gaps are zeros, which cost next to no time. */
int packer_write(void *context, const void *data, size_t length, uint64_t offset);
/* Afterwards packed_bytes is the file's size. */
int packer_finish(struct packer *packer, uint64_t plain_bytes);
void packer_close(struct packer *packer);

struct frame {
	struct range plain;
	uint64_t offset;
	uint32_t packed_bytes;
};

struct seek_table {
	struct frame *frames;
	size_t count;
};

/* -EBADMSG unless the table accounts for every byte of the file. */
int seek_table_read(struct seek_table *ret, struct source file, uint64_t file_bytes);
void seek_table_free(struct seek_table *table);

/* By its header alone; unpacker_load() checks the rest. */
bool frame_is_zeros(const struct frame *frame, struct source file);

/* Holds one frame at a time. Zeroed, it is ready for use. */
struct unpacker {
	ZSTD_DCtx *context;
	uint8_t *plain, *packed;
	const struct frame *frame;
	bool zeros; /* the frame is all zeros, and plain is not filled */
};

/* -EBADMSG if the frame is damaged. */
int unpacker_load(struct unpacker *unpacker, struct source file, const struct frame *frame);
void unpacker_free(struct unpacker *unpacker);
