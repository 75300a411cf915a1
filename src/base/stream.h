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

/* Both keep the pointer. */
struct source source_from_fd(const int *fd);
struct sink sink_from_fd(const int *fd);
