/* What all kinds of intake share: the start of a stream, retrying, and the time limits. */
#include "handler/intake/intake.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "base/io.h"
#include "boundary/protocol.h"
#include "handler/intake/kinds.h"

/* Only the first part is writable until more is needed: a machine that does not overcommit would count it all. */
#define MAX_START_BYTES (CORE_MAX_HEAD_BYTES + CORE_MAX_NOTES_BYTES)
#define SKIP_BYTES (64 * KIB)

void intake_open(struct intake *intake, int fd, uint64_t start_usec)
{
	*intake = (struct intake){ .kind = &intake_other_stream, .fd = fd, .relay_fds = { -1, -1 } };
	watchdog_start(&intake->watchdog, fd, start_usec);

	struct stat st = { 0 };
	fstat(fd, &st); /* failing that, it is read like any stream */
	if (S_ISREG(st.st_mode)) {
		intake->kind = &intake_file;
		intake->file_bytes = st.st_size;
		posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);
		return;
	}

	if (S_ISFIFO(st.st_mode))
		intake->kind = &intake_pipe;
	void *start = mmap(NULL, MAX_START_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (start != MAP_FAILED && mprotect(start, CORE_MAX_HEAD_BYTES, PROT_READ | PROT_WRITE) == 0)
		intake->start = start;
}

void intake_open_socket(struct intake *intake, int fd, uint64_t start_usec)
{
	intake_open(intake, fd, start_usec);
	intake->kind = &intake_socket;
	intake->watchdog.is_socket = true;
}

void intake_close(struct intake *intake)
{
	intake_finish(intake);
	FOREACH(fd, intake->relay_fds)
		fd_close(fd);
	ranges_free(&intake->left_out);
	if (intake->start)
		munmap(TAKE(intake->start, NULL), MAX_START_BYTES);
}

bool intake_can_seek(const struct intake *intake)
{
	return intake->kind->can_seek;
}

bool intake_can_splice(const struct intake *intake)
{
	return intake->kind->splice;
}

/* Takes the result of one attempt to read, and says whether to make another. */
static bool should_retry(struct intake *intake, ssize_t *n)
{
	if (*n > 0) {
		intake_note_progress(intake);
		return false;
	}
	if (intake_expiry(intake) != EXPIRY_NONE) {
		*n = 0;
		return false;
	}
	/* Whoever ran the handler may have left stdin non-blocking. */
	if (*n == -EAGAIN && intake->relayed_bytes == 0)
		poll(&(struct pollfd){ .fd = intake->fd, .events = POLLIN }, 1, -1);
	return *n == -EAGAIN || *n == -EINTR;
}

void intake_leave_out(struct intake *intake, const struct ranges *ranges)
{
	FOREACH_N(range, ranges->items, ranges->count)
		ranges_add(&intake->left_out, *range);
}

uint64_t intake_left_out_bytes(const struct intake *intake)
{
	return ranges_bytes(&intake->left_out);
}

static ssize_t read_with_retries(struct intake *intake, void *buffer, size_t length, uint64_t offset)
{
	ssize_t n;
	do
		n = intake->kind->read(intake, buffer, length, offset);
	while (should_retry(intake, &n));
	return n;
}

/*
 * Drops what is left out at this offset. Gives how much of length may be read before the next such range, as a
 * read would.
 */
static ssize_t skip_left_out(struct intake *intake, uint64_t offset, size_t length)
{
	while (intake->next_left_out < intake->left_out.count) {
		struct range next = intake->left_out.items[intake->next_left_out];
		uint64_t position = offset + intake->skipped_bytes;
		if (position < next.start)
			return MIN(length, next.start - position);
		if (position >= next.end) {
			intake->next_left_out++;
			continue;
		}

		uint8_t dropped[SKIP_BYTES];
		ssize_t n = read_with_retries(intake, dropped, MIN(sizeof(dropped), next.end - position), position);
		if (n <= 0)
			return n;
		intake->skipped_bytes += n;
	}
	return length;
}

ssize_t intake_read(struct intake *intake, void *buffer, size_t length, uint64_t offset)
{
	if (offset < intake->start_bytes) {
		length = MIN(length, intake->start_bytes - offset);
		memcpy(buffer, intake->start + offset, length);
		return length;
	}

	ssize_t allowed = skip_left_out(intake, offset, length);
	if (allowed <= 0)
		return allowed;
	return read_with_retries(intake, buffer, allowed, offset);
}

bool intake_read_start(struct intake *intake, uint64_t length, uint64_t timeout_usec)
{
	if (!intake->start || length > MAX_START_BYTES)
		return false;
	if (length > CORE_MAX_HEAD_BYTES && mprotect(intake->start, length, PROT_READ | PROT_WRITE) < 0)
		return false;

	uint64_t deadline_usec = clock_deadline(timeout_usec);
	while (intake->start_bytes < length) {
		if (timeout_usec != UNLIMITED && fd_wait(intake->fd, POLLIN, deadline_usec) < 0)
			return false;
		size_t have = intake->start_bytes;
		ssize_t n = intake_read(intake, intake->start + have, length - have, have);
		if (n <= 0)
			return false;
		intake->start_bytes += n;
	}
	return true;
}

struct range intake_next_data(const struct intake *intake, uint64_t offset)
{
	return intake->kind->next_data(intake, offset);
}

void intake_enlarge_buffer(const struct intake *intake)
{
	if (intake_can_hold(intake))
		intake->kind->enlarge_buffer(intake->fd);
}

ssize_t intake_prepare_splice(struct intake *intake, uint64_t offset, size_t length)
{
	ssize_t n, allowed = skip_left_out(intake, offset, length);
	if (allowed <= 0)
		return allowed;
	do
		n = intake->kind->prepare_splice(intake, offset, allowed);
	while (should_retry(intake, &n));
	return n;
}

ssize_t intake_splice(struct intake *intake, int file_fd, uint64_t offset, size_t length)
{
	ssize_t n;
	do
		n = intake->kind->splice(intake, file_fd, offset, length);
	while (n == -EINTR);

	/* After a time limit a file has been closed. */
	if (n < 0 && intake_expiry(intake) != EXPIRY_NONE)
		return 0;
	return n;
}

bool intake_can_hold(const struct intake *intake)
{
	return intake->kind->can_hold;
}

bool intake_will_hold(const struct intake *intake, uint64_t core_bytes)
{
	uint64_t sent_bytes = add_or_max(core_bytes, intake_left_out_bytes(intake));
	return intake_can_hold(intake) &&
	       sub_or_zero(sent_bytes, intake->start_bytes) > intake->kind->buffer_bytes(intake->fd);
}

bool intake_is_held(const struct intake *intake)
{
	return intake_can_hold(intake) && intake->kind->sender_is_there(intake->fd) && !intake->watchdog.released_usec;
}

void intake_release(struct intake *intake)
{
	watchdog_release(&intake->watchdog);
}

uint64_t intake_finish(struct intake *intake)
{
	intake_release(intake);
	watchdog_stop(&intake->watchdog);
	return intake->watchdog.released_usec - intake->watchdog.start_usec;
}

void intake_set_limits(struct intake *intake, const struct settings *settings)
{
	watchdog_set_limits(&intake->watchdog, settings->max_hold_usec, settings->max_stall_usec);
}

void intake_note_progress(struct intake *intake)
{
	intake->watchdog.progress_usec = clock_monotonic();
}

enum expiry intake_expiry(const struct intake *intake)
{
	return intake->watchdog.expiry;
}
