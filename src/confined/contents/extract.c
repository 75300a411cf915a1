/* Gives a stored core back, as the plain file. */
#include "contents/extract.h"

#include <sys/sendfile.h>
#include <sys/uio.h>

#include "base/io.h"
#include "base/thread.h"

#define MAX_THREADS 4

struct output {
	int fd;
	uint64_t position, total_bytes;
	struct progress progress;
	pthread_mutex_t mutex;
	bool reads_ahead;
};

static int put_sparse(void *context, const void *data, size_t length, uint64_t offset)
{
	struct output *output = context;
	if (output->reads_ahead)
		readahead(output->fd, offset, length);
	ssize_t written = pwrite_sparse(output->fd, data, length, offset);
	if (written < 0)
		return written;

	pthread_mutex_lock(&output->mutex);
	output->position = MAX(output->position, offset + length);
	int r = progress_report(output->progress, output->position, output->total_bytes);
	pthread_mutex_unlock(&output->mutex);
	return r;
}

int extract_to_file(const struct corefile *file, int fd, struct progress progress)
{
	struct output output = {
		.fd = fd, .total_bytes = file->size_bytes, .progress = progress, .mutex = PTHREAD_MUTEX_INITIALIZER
	};

	/*
	 * A write gets its new pages under the file's lock. Reading the hole gets them in every thread at once, on
	 * filesystems that need to ask nobody for its zeros.
	 */
	output.reads_ahead = file->compressed && file_is_on_tuned_filesystem(fd);
	int r = file_resize(fd, file->size_bytes);
	if (r < 0)
		return r;
	struct sink sink = { .write = put_sparse, .context = &output };
	return contents_copy_in_any_order(file, sink, threads_available(MAX_THREADS));
}

static int advance(struct output *output, uint64_t length)
{
	output->position += length;
	return progress_report(output->progress, output->position, output->total_bytes);
}

static int put_zeros_until(struct output *output, uint64_t offset)
{
	/* A pipe takes references to these pages, which is sound because they never change. */
	static char zeros[MIB];

	int r = 0;
	while (r >= 0 && output->position < offset) {
		struct iovec piece = { .iov_base = zeros, .iov_len = MIN(sizeof(zeros), offset - output->position) };
		ssize_t n = vmsplice(output->fd, &piece, 1, 0);
		if (n <= 0) { /* it is no pipe */
			r = write_all(output->fd, zeros, piece.iov_len);
			n = piece.iov_len;
		}
		if (r >= 0)
			r = advance(output, n);
	}
	return r;
}

/* Passes over what sendfile() has sent already. */
static int put_in_order(void *context, const void *data, size_t length, uint64_t offset)
{
	struct output *output = context;
	size_t sent = MIN(length, sub_or_zero(output->position, offset));
	int r = put_zeros_until(output, offset);
	if (r >= 0)
		r = write_all(output->fd, (const char *)data + sent, length - sent);
	if (r < 0)
		return r;
	return advance(output, length - sent);
}

static int send_raw(const struct corefile *file, struct output *output)
{
	int r = 0;
	for (uint64_t start = 0, end; r >= 0 && file_next_data(file->fd, file->size_bytes, &start, &end); start = end) {
		r = put_zeros_until(output, start);
		while (r >= 0 && output->position < end) {
			off_t offset = output->position;
			ssize_t n = TEMP_FAILURE_RETRY(
				sendfile(output->fd, file->fd, &offset, MIN(end - offset, 16 * MIB)));
			if (n < 0)
				return last_error();
			if (n == 0)
				return -ENODATA;
			r = advance(output, n);
		}
	}
	return r;
}

int extract_to_stream(const struct corefile *file, int fd, struct progress progress)
{
	struct output output = { .fd = fd, .total_bytes = file->size_bytes, .progress = progress };
	fcntl(fd, F_SETPIPE_SZ, MIB);

	int r = 0;
	if (!file->compressed)
		r = send_raw(file, &output);
	/* sendfile() refuses some targets, such as a file opened to append. */
	if (file->compressed || r == -EINVAL)
		r = contents_copy(file, (struct sink){ .write = put_in_order, .context = &output },
		                  threads_available(MAX_THREADS));
	if (r < 0)
		return r;
	return put_zeros_until(&output, file->size_bytes);
}
