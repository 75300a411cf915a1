/*
 * The kernel's pipe holds the process until its last byte is in the pipe, or until the pipe is closed. Its socket holds
 * the process until it is closed, however little is left to read.
 */
#include "handler/intake.h"

#include "base/clock.h"
#include "base/io.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* From the write-pattern benchmark. */
#define PIPE_BYTES (2 * MIB)
#define BUFFER_BYTES (64 * KIB)

/* An ELF header is awaited. The rest of the first page is taken if it is there: it has the headers of most cores. */
#define FIRST_BYTES 64
#define BRIEF_WAIT_USEC (300 * MSEC)

void intake_open(struct intake *intake, int fd, uint64_t start_usec)
{
	struct stat input = { 0 };
	fstat(fd, &input); /* failing that, it is read like any stream */
	*intake = (struct intake){ .fd = fd, .can_hold = S_ISFIFO(input.st_mode) };
	if (S_ISREG(input.st_mode)) {
		intake->start_fd = TAKE(intake->fd, -1);
		intake->start_bytes = input.st_size;
		intake->is_whole = true;
		posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);
	} else {
		intake->start_fd = memfd_create("corecatch-start", MFD_CLOEXEC);
	}
	if (intake->start_fd < 0)
		intake->error = last_error();
	watchdog_start(&intake->watchdog, intake->fd, start_usec);
}

void intake_open_socket(struct intake *intake, int fd, uint64_t start_usec)
{
	intake_open(intake, fd, start_usec);
	intake->can_hold = true;
	intake->is_socket = true;
}

void intake_close(struct intake *intake)
{
	intake_release(intake);
	fd_close(&intake->start_fd);
	ranges_free(&intake->left_out);
}

/* Takes the stream's next bytes into the buffer, or into the pipe if there is no buffer. */
static ssize_t take_from_stream(struct intake *intake, void *buffer, int pipe_fd, size_t length)
{
	for (;;) {
		ssize_t n;
		if (buffer)
			n = read(intake->fd, buffer, length);
		else
			n = splice(intake->fd, NULL, pipe_fd, NULL, length, SPLICE_F_MOVE);
		if (n > 0) {
			intake->passed_bytes += n;
			intake_note_progress(intake);
			return n;
		}
		if (n == 0 || intake_expiry(intake) != STOP_NONE)
			return 0;

		/* Whoever ran the handler may have left stdin non-blocking. */
		if (errno == EAGAIN)
			poll(&(struct pollfd){ .fd = intake->fd, .events = POLLIN }, 1, -1);
		else if (errno != EINTR)
			return last_error();
	}
}

/* Drops all that comes before this offset of the core. Gives how much of length follows it, as a read would. */
static ssize_t drop_until(struct intake *intake, uint64_t offset, size_t length)
{
	for (; intake->next_left_out < intake->left_out.count; intake->next_left_out++) {
		struct range next = intake->left_out.items[intake->next_left_out];
		if (offset + intake->skipped_bytes < next.start) {
			length = MIN(length, next.start - (offset + intake->skipped_bytes));
			break;
		}
		intake->skipped_bytes += range_bytes(next);
	}

	uint64_t position = offset + intake->skipped_bytes;
	assert(position >= intake->passed_bytes);
	while (intake->passed_bytes < position) {
		char dropped[BUFFER_BYTES];
		ssize_t n =
			take_from_stream(intake, dropped, -1, MIN(sizeof(dropped), position - intake->passed_bytes));
		if (n <= 0)
			return n;
	}
	return length;
}

static ssize_t take(struct intake *intake, void *buffer, int pipe_fd, size_t length, uint64_t offset)
{
	if (offset >= intake->start_bytes) {
		if (intake->is_whole || intake->error)
			return intake->error;
		ssize_t allowed = drop_until(intake, offset, length);
		if (allowed <= 0)
			return allowed;
		return take_from_stream(intake, buffer, pipe_fd, allowed);
	}

	ssize_t n;
	length = MIN(length, intake->start_bytes - offset);
	if (buffer)
		n = TEMP_FAILURE_RETRY(pread(intake->start_fd, buffer, length, offset));
	else
		n = TEMP_FAILURE_RETRY(splice(intake->start_fd, &(loff_t){ offset }, pipe_fd, NULL, length, 0));
	if (n < 0)
		return last_error();
	intake_note_progress(intake);
	return n;
}

ssize_t intake_read(struct intake *intake, void *buffer, size_t length, uint64_t offset)
{
	return take(intake, buffer, -1, length, offset);
}

ssize_t intake_splice(struct intake *intake, int pipe_fd, size_t length, uint64_t offset)
{
	return take(intake, NULL, pipe_fd, length, offset);
}

bool intake_read_start(struct intake *intake, uint64_t length, uint64_t timeout_usec)
{
	uint64_t deadline_usec = clock_deadline(timeout_usec);
	while (intake->start_bytes < length && !intake->is_whole && !intake->error) {
		if (timeout_usec != UNLIMITED && fd_wait(intake->fd, POLLIN, deadline_usec) < 0)
			break;
		char buffer[BUFFER_BYTES];
		uint64_t offset = intake->start_bytes;
		ssize_t n = intake_read(intake, buffer, MIN(sizeof(buffer) - offset % BLOCK_BYTES, length - offset),
		                        offset);
		intake->is_whole = n == 0;
		if (n <= 0)
			break;
		intake->error = MIN(pwrite_sparse(intake->start_fd, buffer, n, offset), 0);
		if (intake->error == 0)
			intake->start_bytes += n;
	}

	/* It may end with zeros. */
	struct stat start;
	if (fstat(intake->start_fd, &start) < 0 || (uint64_t)start.st_size < intake->start_bytes)
		file_resize(intake->start_fd, intake->start_bytes);
	return intake->start_bytes >= length;
}

struct showing {
	struct intake *intake;
	struct reader *reader;
};

static int show_more(void *context, const struct message *want)
{
	const struct showing *showing = context;
	uint64_t length = want->header.numbers[0], timeout_usec = UNLIMITED;
	if (want->header.kind != SAY_WANT || length > CORE_MAX_HEAD_BYTES + CORE_MAX_NOTES_BYTES)
		return -EPROTO;
	if (want->header.numbers[1])
		timeout_usec = BRIEF_WAIT_USEC;
	intake_read_start(showing->intake, length, timeout_usec);
	return reader_go_on(showing->reader);
}

/* The reader never has the kernel's pipe. It says how much it wants to see. */
int intake_ask_facts(struct intake *intake, struct reader *reader, struct core_facts *ret)
{
	struct showing showing = { .intake = intake, .reader = reader };
	struct request request = { .job = ASK_OPEN_FILE, .file = &intake->start_fd };
	if (intake->is_whole)
		return core_facts_ask(reader, request, ret);

	intake_read_start(intake, FIRST_BYTES, UNLIMITED);
	intake_read_start(intake, BLOCK_BYTES, 0);
	request.job = ASK_OPEN_STREAM;
	request.take_notice = show_more;
	request.context = &showing;
	int r = core_facts_ask(reader, request, ret);
	if (r >= 0 && ret->summary.has_all_notes && ret->summary.notes.end > intake->start_bytes) {
		core_facts_free(ret);
		return reader_reject(reader);
	}
	return r;
}

uint64_t intake_skip_hole(const struct intake *intake, uint64_t offset)
{
	if (offset >= intake->start_bytes ||
	    file_next_data(intake->start_fd, intake->start_bytes, &offset, &(uint64_t){ 0 }))
		return offset;
	return intake->start_bytes;
}

uint64_t intake_data_bytes(const struct intake *intake)
{
	uint64_t bytes = 0;
	for (struct range data = { 0 }; file_next_data(intake->start_fd, intake->start_bytes, &data.start, &data.end);
	     data.start = data.end)
		bytes += range_bytes(data);
	return bytes;
}

void intake_leave_out(struct intake *intake, const struct ranges *ranges)
{
	FOREACH_N(range, ranges->items, ranges->count)
		ranges_add(&intake->left_out, *range);
}

/* Past fs.pipe-max-size, 1 MiB by default, it takes CAP_SYS_RESOURCE. Only the sender sets a socket's buffer. */
void intake_enlarge_buffer(const struct intake *intake)
{
	if (intake->can_hold && !intake->is_socket && fcntl(intake->fd, F_SETPIPE_SZ, PIPE_BYTES) < 0)
		fcntl(intake->fd, F_SETPIPE_SZ, MIB);
}

bool intake_will_hold(const struct intake *intake, uint64_t core_bytes)
{
	uint64_t left_bytes =
		sub_or_zero(add_or_max(core_bytes, ranges_bytes(&intake->left_out)), intake->passed_bytes);
	int buffer_bytes = 0;
	if (!intake->is_socket)
		buffer_bytes = fcntl(intake->fd, F_GETPIPE_SZ);
	return intake->can_hold && buffer_bytes >= 0 && left_bytes > (uint64_t)buffer_bytes;
}

bool intake_is_held(const struct intake *intake)
{
	bool has_sender = TEMP_FAILURE_RETRY(poll(&(struct pollfd){ .fd = intake->fd }, 1, 0)) == 0;
	return intake->can_hold && has_sender && !intake->watchdog.released_usec;
}

uint64_t intake_release(struct intake *intake)
{
	watchdog_stop(&intake->watchdog);
	return intake->watchdog.released_usec - intake->watchdog.start_usec;
}

void intake_note_progress(struct intake *intake)
{
	intake->watchdog.progress_usec = clock_monotonic();
}

enum stop intake_expiry(const struct intake *intake)
{
	return intake->watchdog.expiry;
}
