/* The handler's stdin. */
#include "capture/input.h"

#include <poll.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/io.h"

int input_open(struct input *input, int fd, struct watchdog *watchdog)
{
	*input = (struct input){ .fd = fd, .watchdog = watchdog };

	struct stat st = { 0 };
	fstat(fd, &st); /* failing that, it is read like any stream */
	input->is_file = S_ISREG(st.st_mode);
	input->is_pipe = S_ISFIFO(st.st_mode);
	input->file_bytes = st.st_size;
	if (input->is_file) {
		posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);
		return 0;
	}

	void *prefix = mmap(NULL, CORE_MAX_HEAD_BYTES, PROT_READ | PROT_WRITE,
	                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (prefix == MAP_FAILED)
		return last_error();
	input->prefix = prefix;
	return 0;
}

void input_close(struct input *input)
{
	if (input->prefix)
		munmap(TAKE(input->prefix, NULL), CORE_MAX_HEAD_BYTES);
}

ssize_t input_result(struct input *input, ssize_t n)
{
	if (n > 0) {
		watchdog_feed(input->watchdog);
		return n;
	}
	if (input->watchdog->expiry != EXPIRY_NONE)
		return -ETIMEDOUT;
	if (n == 0 || errno != EAGAIN)
		return n == 0 ? 0 : last_error();

	/* Whoever ran the handler left stdin non-blocking. */
	poll(&(struct pollfd){ .fd = input->fd, .events = POLLIN }, 1, -1);
	return -EINTR;
}

ssize_t input_read(struct input *input, void *buffer, size_t length, uint64_t offset)
{
	if (offset < input->prefix_bytes) {
		length = MIN(length, input->prefix_bytes - offset);
		memcpy(buffer, input->prefix + offset, length);
		return length;
	}

	ssize_t n;
	do
		n = input_result(input, input->is_file ? pread(input->fd, buffer, length, offset)
		                                       : read(input->fd, buffer, length));
	while (n == -EINTR);
	return n;
}

int input_fill(struct input *input, uint64_t length, uint64_t patience_usec)
{
	if (length > CORE_MAX_HEAD_BYTES)
		return -E2BIG;

	uint64_t deadline = add_or_max(clock_monotonic(), patience_usec);
	while (input->prefix_bytes < length) {
		struct pollfd readable = { .fd = input->fd, .events = POLLIN };
		if (deadline != UNLIMITED && poll(&readable, 1, sub_or_zero(deadline, clock_monotonic()) / MSEC) <= 0)
			return -EAGAIN;

		size_t have = input->prefix_bytes;
		ssize_t n = input_read(input, input->prefix + have, length - have, have);
		if (n <= 0)
			return n < 0 ? (int)n : -ENODATA;
		input->prefix_bytes += n;
	}
	return 0;
}

static int read_at(void *context, void *buffer, size_t length, uint64_t offset)
{
	struct input *input = context;
	if (input->is_file)
		return pread_exact(input->fd, buffer, length, offset);

	int r = input_fill(input, add_or_max(offset, length), UNLIMITED);
	if (r >= 0)
		memcpy(buffer, input->prefix + offset, length);
	return r;
}

struct source input_source(struct input *input)
{
	return (struct source){ read_at, input };
}

bool input_is_held(const struct input *input)
{
	return input->is_pipe && TEMP_FAILURE_RETRY(poll(&(struct pollfd){ .fd = input->fd }, 1, 0)) == 0 &&
	       !input->watchdog->released_usec;
}
