/* A file as a source or a sink. */
#include "base/stream.h"

#include "base/io.h"

static int read_from_fd(void *fd, void *buffer, size_t length, uint64_t position)
{
	return pread_exact(*(const int *)fd, buffer, length, position);
}

static int write_to_fd(void *fd, const void *data, size_t length, uint64_t offset)
{
	return pwrite_all(*(const int *)fd, data, length, offset);
}

struct source source_from_fd(const int *fd)
{
	return (struct source){ .read = read_from_fd, .context = (void *)fd };
}

struct sink sink_from_fd(const int *fd)
{
	return (struct sink){ .write = write_to_fd, .context = (void *)fd };
}
