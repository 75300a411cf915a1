/*
 * The kernel's pipe. The process is held until its last byte is in the pipe, or until the pipe is closed.
 *
 * A splice to a file holds the pipe's lock for the whole write, so the kernel's writer and the disk would take turns.
 * So the bytes go through a second pipe, the relay: that moves only references, and frees the lock at once.
 *
 * The kernel's socket holds the process until it is closed, however little is left to read. It is not spliced: that
 * would copy its bytes all the same, into pieces that suit neither the page cache nor O_DIRECT.
 */
#include <poll.h>

#include "handler/intake/kinds.h"

/* From the write-pattern benchmark. */
#define PIPE_BYTES (2 * MIB)

/* Past fs.pipe-max-size, 1 MiB by default, it takes CAP_SYS_RESOURCE. */
static void pipe_enlarge(int fd)
{
	for (int bytes = PIPE_BYTES; bytes > 64 * (int)KIB; bytes /= 2)
		if (fcntl(fd, F_SETPIPE_SZ, bytes) >= 0)
			return;
}

static uint64_t pipe_buffer_bytes(int fd)
{
	int bytes = fcntl(fd, F_GETPIPE_SZ);
	if (bytes < 0)
		return UNKNOWN;
	return bytes;
}

/* Only the sender sets the size of a socket's buffer. */
static void socket_keep_buffer(int fd)
{
	(void)fd;
}

static uint64_t socket_buffer_bytes(int fd)
{
	(void)fd;
	return 0;
}

static bool has_sender(int fd)
{
	return TEMP_FAILURE_RETRY(poll(&(struct pollfd){ .fd = fd }, 1, 0)) == 0;
}

static ssize_t stream_read(struct intake *intake, void *buffer, size_t length, uint64_t offset)
{
	(void)offset;
	if (intake->relayed_bytes == 0)
		return count_or_error(read(intake->fd, buffer, length));

	ssize_t n = count_or_error(read(intake->relay_fds[0], buffer, length));
	intake->relayed_bytes -= MAX(n, 0);
	return n;
}

static ssize_t stream_prepare_splice(struct intake *intake, uint64_t offset, size_t length)
{
	(void)offset;
	if (intake->relayed_bytes > 0)
		return MIN(intake->relayed_bytes, length);

	if (intake->relay_fds[0] < 0) {
		if (pipe2(intake->relay_fds, O_CLOEXEC) < 0)
			return last_error();
		pipe_enlarge(intake->relay_fds[1]);
	}
	ssize_t n = count_or_error(splice(intake->fd, NULL, intake->relay_fds[1], NULL, length, SPLICE_F_MOVE));
	intake->relayed_bytes = MAX(n, 0);
	return n;
}

static ssize_t stream_splice(struct intake *intake, int file_fd, uint64_t offset, size_t length)
{
	ssize_t n =
		count_or_error(splice(intake->relay_fds[0], NULL, file_fd, &(loff_t){ offset }, length, SPLICE_F_MOVE));
	intake->relayed_bytes -= MAX(n, 0);
	return n;
}

static struct range stream_data(const struct intake *intake, uint64_t offset)
{
	(void)intake;
	return (struct range){ .start = offset, .end = UNLIMITED };
}

const struct intake_kind intake_pipe = {
	.can_hold = true,
	.read = stream_read,
	.prepare_splice = stream_prepare_splice,
	.splice = stream_splice,
	.next_data = stream_data,
	.enlarge_buffer = pipe_enlarge,
	.buffer_bytes = pipe_buffer_bytes,
	.sender_is_there = has_sender,
};

const struct intake_kind intake_socket = {
	.can_hold = true,
	.read = stream_read,
	.next_data = stream_data,
	.enlarge_buffer = socket_keep_buffer,
	.buffer_bytes = socket_buffer_bytes,
	.sender_is_there = has_sender,
};

const struct intake_kind intake_other_stream = {
	.read = stream_read,
	.prepare_splice = stream_prepare_splice,
	.splice = stream_splice,
	.next_data = stream_data,
};
