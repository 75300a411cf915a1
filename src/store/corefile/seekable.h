/* Seekable zstd, which plain "zstd -d" reads: independent frames, then a table of their sizes. */
#pragma once

#include <pthread.h>
#include <zstd.h>

#include "base/range.h"
#include "base/stream.h"

#define FRAME_DATA_BYTES (4 * MIB)
#define FRAME_ZEROS_BYTES GIB
#define SEEK_TABLE_MAX_FRAMES (UINT64_C(1) << 22)
#define COMPRESSED_MAX_BYTES ZSTD_COMPRESSBOUND(FRAME_DATA_BYTES)
/* In a frame's header. Only the frames of zeros lack the flag. */
#define FLAGS_OFFSET 4
#define CHECKSUM_FLAG 0x04

#define COMPRESSOR_MAX_THREADS 4

/* One frame's data, on its way through zstd. */
struct frame_job {
	ZSTD_CCtx *context;
	uint8_t *plain, *compressed;
	size_t plain_bytes, result; /* what zstd gave */
	pthread_t thread;
	bool has_thread;
};

void frame_job_open(struct frame_job *job, int level);
/* Compresses what has been put into plain. It takes a struct frame_job. */
void *frame_job_run(void *argument);
void frame_job_close(struct frame_job *job);

struct compressor {
	struct sink sink;
	struct frame_job jobs[COMPRESSOR_MAX_THREADS + 1]; /* a ring, in which one is being filled */
	size_t job_count, filling;
	uint64_t plain_bytes, compressed_bytes;
	uint32_t *table;
	size_t table_words;
};

/* With one thread it starts none. The file is the same with any number. The struct must not move. */
void compressor_open(struct compressor *compressor, struct sink sink, int level, unsigned threads);
/* Offsets must rise, and gaps are zeros, which cost next to no time. It passes on what its own sink gives. */
struct sink compressor_sink(struct compressor *compressor);
/* Afterwards compressed_bytes is the file's size. */
int compressor_finish(struct compressor *compressor, uint64_t plain_bytes);
void compressor_close(struct compressor *compressor);

struct frame {
	struct range plain;
	uint64_t offset;
	uint32_t compressed_bytes;
};

struct seek_table {
	struct frame *frames;
	size_t count;
};

/* -EBADMSG unless the table accounts for every byte of the file. */
int seek_table_read(struct seek_table *ret, struct source file, uint64_t file_bytes);
void seek_table_free(struct seek_table *table);

/* Writes the one frame that stands for so many zeros, and gives its length. */
size_t zero_frame(uint8_t *frame, uint64_t length);
/* By its header alone. Whoever unpacks it checks the rest. */
bool frame_is_zeros(const struct frame *frame, struct source file);
