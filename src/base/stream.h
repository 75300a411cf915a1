/* Something to read from, and something to write to, whatever is behind them. */
#pragma once

#include "base/base.h"

/* A file by offset, or memory by address. A read is whole, or gives -errno. */
struct source {
	int (*read)(void *context, void *buffer, size_t length, uint64_t position);
	void *context;
};

/* A write gives 0, -errno, or one of these if it was refused although nothing failed. */
enum write_refusal {
	WRITE_AT_FLOOR = 1, /* it would take the filesystem below KeepFree */
	WRITE_AT_MAX_SIZE,  /* it would take the file past its size limit */
};

struct sink {
	int (*write)(void *context, const void *data, size_t length, uint64_t offset);
	void *context;
};

static inline int source_read(struct source source, void *buffer, size_t length, uint64_t position)
{
	return source.read(source.context, buffer, length, position);
}

static inline int sink_write(struct sink sink, const void *data, size_t length, uint64_t offset)
{
	return sink.write(sink.context, data, length, offset);
}

/* Told how far the work has come. A -errno from it ends the work. */
struct progress {
	int (*report)(void *context, uint64_t done_bytes, uint64_t total_bytes);
	void *context;
};

static inline int progress_report(struct progress progress, uint64_t done_bytes, uint64_t total_bytes)
{
	if (!progress.report)
		return 0;
	return progress.report(progress.context, done_bytes, total_bytes);
}

/* The 64 bits at the position, or 0 if they cannot be read. */
uint64_t source_word(struct source source, uint64_t position);
/* Texts are read in aligned steps of this size, which never cross into a page that the text does not reach. */
#define SOURCE_TEXT_STEP 16U
/* The text up to its NUL, cut at max_bytes. NULL if it cannot be read that far. */
char *source_text(struct source source, uint64_t position, size_t max_bytes);

/* Both keep the pointer. */
struct source source_from_fd(const int *fd);
struct sink sink_from_fd(const int *fd);
