/* The methods that drain stdin. The sizes come from the write-pattern benchmark. */
#include "capture/stream.h"

#include <sys/sendfile.h>

#include "base/clock.h"
#include "base/io.h"
#include "capture/roads.h"

#define PIPE_BYTES (2 * MIB)
#define COPY_BYTES (256 * KIB)

/* Past fs.pipe-max-size, 1 MiB by default, it takes CAP_SYS_RESOURCE. */
static void enlarge(int fd)
{
	for (int bytes = PIPE_BYTES; bytes > 64 * (int)KIB && fcntl(fd, F_SETPIPE_SZ, bytes) < 0;)
		bytes /= 2;
}

void stream_enlarge(const struct input *input)
{
	if (input->is_pipe)
		enlarge(input->fd);
}

static int copy_until(struct input *input, struct sink sink, uint64_t *position, uint64_t end)
{
	AUTO_FREE uint8_t *buffer = must(aligned_alloc(BLOCK_BYTES, COPY_BYTES));

	while (*position < end) {
		/* Whole blocks, so that each block of zeros is seen as one. */
		size_t wanted = MIN(COPY_BYTES - *position % BLOCK_BYTES, end - *position), filled = 0;
		ssize_t n;
		do {
			n = input_read(input, buffer + filled, wanted - filled, *position + filled);
			filled += MAX(n, 0);
		} while (n > 0 && filled < wanted && (*position + filled) % BLOCK_BYTES != 0);

		int r = sink.write(sink.context, buffer, filled, *position);
		if (r < 0)
			return r;
		*position += filled;
		if (n <= 0)
			return n;
	}
	return 0;
}

int stream_copy(struct input *input, struct sink sink, uint64_t *position)
{
	if (!input->is_file)
		return copy_until(input, sink, position, UNLIMITED);

	for (uint64_t start = *position, end; file_next_data(input->fd, input->file_bytes, &start, &end); start = end) {
		*position = start;
		int r = copy_until(input, sink, position, end);
		if (r < 0 || *position < end)
			return r;
	}
	if (input->watchdog->expiry != EXPIRY_NONE)
		return -ETIMEDOUT;
	*position = input->file_bytes;
	return 0;
}

static int send_file(struct input *input, struct writer *writer, uint64_t *position)
{
	while (*position < input->file_bytes) {
		int64_t allowed = writer_prepare(writer, *position, input->file_bytes - *position);
		if (allowed < 0)
			return allowed;
		if (lseek(writer->fd, *position, SEEK_SET) < 0)
			return last_error();

		posix_fadvise(input->fd, *position + allowed, allowed, POSIX_FADV_WILLNEED);
		ssize_t n = input_result(input, sendfile(writer->fd, input->fd, &(off_t){ *position }, allowed));
		if (n == -EINTR)
			continue;
		if (n <= 0)
			return n;
		writer_advance(writer, n);
		*position += n;
	}
	return 0;
}

/* On the direct road the pipe's pages go to the disk as they are, with no copy at all. */
static ssize_t splice_to_file(struct roads *roads, int pipe_fd, int file_fd, size_t length, uint64_t offset)
{
	bool is_aligned = (offset | length) % BLOCK_BYTES == 0;
	enum road road = is_aligned ? roads_choose(roads) : ROAD_BUFFERED;
	int fd = road == ROAD_DIRECT ? roads->direct_fd : file_fd;

	uint64_t start_usec = clock_monotonic();
	ssize_t n = TEMP_FAILURE_RETRY(splice(pipe_fd, NULL, fd, &(loff_t){ offset }, length, SPLICE_F_MOVE));
	if (n <= 0 && road == ROAD_DIRECT) {
		roads_refuse_direct(roads);
		return splice_to_file(roads, pipe_fd, file_fd, length, offset);
	}
	if (n > 0 && is_aligned)
		roads_note(roads, road, n, clock_monotonic() - start_usec);
	return n;
}

/* Empties the private pipe into the file. If the filesystem refuses splice(), it does so by hand, and says -EINVAL. */
static int drain(struct roads *roads, int pipe_fd, size_t length, struct writer *writer, uint64_t *position)
{
	int verdict = 0;
	for (ssize_t n; length > 0; length -= n, *position += n) {
		n = verdict ? -1 : splice_to_file(roads, pipe_fd, writer->fd, length, *position);
		if (n > 0) {
			writer_advance(writer, n);
			continue;
		}
		if (!verdict && (n == 0 || errno != EINVAL))
			return last_error();

		char buffer[16 * KIB];
		verdict = -EINVAL;
		n = TEMP_FAILURE_RETRY(read(pipe_fd, buffer, MIN(length, sizeof(buffer))));
		int r = n <= 0 ? last_error() : writer_write(writer, buffer, n, *position);
		if (r < 0)
			return r;
	}
	return verdict;
}

/*
 * A splice to a file holds the pipe's lock for the whole write, so the kernel's writer and the disk would
 * take turns. A splice to a second pipe moves only references, and frees the lock at once.
 */
static int splice_pipe(struct roads *roads, struct input *input, struct writer *writer, uint64_t *position,
                       uint64_t end)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return -EINVAL;
	AUTO_CLOSE int out_fd = ends[0], in_fd = ends[1];
	enlarge(in_fd);

	while (*position < end) {
		int64_t allowed = writer_prepare(writer, *position, end - *position);
		if (allowed < 0)
			return allowed;

		ssize_t n = input_result(input, splice(input->fd, NULL, in_fd, NULL, allowed, SPLICE_F_MOVE));
		if (n == -EINTR)
			continue;
		int r = n <= 0 ? (int)n : drain(roads, out_fd, n, writer, position);
		if (n <= 0 || r < 0)
			return r;
	}
	return 0;
}

int stream_splice(struct input *input, struct writer *writer, uint64_t *position)
{
	if (input->is_file)
		return send_file(input, writer, position);
	if (!input->is_pipe)
		return -EINVAL;

	struct sink sink = { writer_write, writer };
	uint64_t size_bytes = writer->options.size_bytes;
	AUTO(roads_close) struct roads roads;
	roads_open(&roads, writer->fd, size_bytes, 1);
	int r = copy_until(input, sink, position, input->prefix_bytes);
	if (r >= 0)
		r = splice_pipe(&roads, input, writer, position, size_bytes);

	/* Past the size in the headers there is most likely only the end, which is worth no reservation. */
	return r < 0 ? r : stream_copy(input, sink, position);
}
