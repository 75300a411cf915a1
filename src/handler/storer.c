/* Starts corecatch-storer, and hands it a crash. */
#include "handler/storer.h"

#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "crash/run_folder.h"
#include "handler/release/room.h"
#include "process/memory.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/wait.h>

/* From the write-pattern benchmark. Two fill one huge page, which makes for few and large requests to the disk. */
#define PIECE_BYTES MIB

static void fail(struct storer *storer, int error)
{
	/* One that is stuck in the kernel is left behind. */
	int status = error;
	if (storer->pid > 0)
		kill(storer->pid, SIGKILL);
	if (storer->pid > 0 && error == -EPIPE)
		TEMP_FAILURE_RETRY(waitpid(storer->pid, &status, 0));
	fd_close(&storer->fd);

	AUTO_FREE char *how = child_describe(status);
	if (error == -ETIMEDOUT)
		text_set(&how, "has waited for %s for MaxStall, and too many others are waiting",
		         storer->config->settings.directory);
	else if (error == -EPROTO)
		text_set(&how, "gave an answer that cannot be right");
	storer->has_failed = true;
	storer->reply.error = error;
	storer->reply.keep = KEEP_RECORD;
	storer->reply.failure = stopped(STOP_WRITE_FAILED, error, 0);
	snprintf(storer->reply.text, sizeof(storer->reply.text), STORER_PROGRAM " %s", how);
}

/* The watchdog lets a held process go meanwhile. What has been taken is stored whenever the store comes back. */
static int wait_for_storer(void *context, short events)
{
	struct storer *storer = context;
	for (;;) {
		int r = fd_wait(storer->fd, events, clock_deadline(storer->config->settings.max_stall_usec));
		if (r != -ETIMEDOUT)
			return r;
		if (intake_expiry(storer->intake) != STOP_NONE)
			intake_release(storer->intake);
		if (!storer->has_waiting_place && !capture_take_waiting_place())
			return r;
		storer->has_waiting_place = true;
	}
}

static struct channel channel_of(struct storer *storer)
{
	return (struct channel){ .fd = storer->fd, .wait = wait_for_storer, .context = storer };
}

static void send_message(struct storer *storer, struct message_header header, const struct span *parts, size_t count,
                         int fd)
{
	if (storer->has_failed)
		return;
	int r = message_send(channel_of(storer), header, parts, count, &fd, fd >= 0);
	if (r < 0)
		fail(storer, r);
}

static bool take_reply(struct storer *storer, const struct message *message)
{
	struct storer_reply reply;
	if (message->header.kind != HAND_REPLY || message->header.length != sizeof(reply))
		return false;
	memcpy(&reply, message->bytes, sizeof(reply));
	reply.id[sizeof(reply.id) - 1] = '\0';
	reply.text[sizeof(reply.text) - 1] = '\0';
	if (reply.error > 0 || reply.keep > KEEP_RECORD || reply.method > METHOD_COMPRESS || strchr(reply.id, '/'))
		return false;
	storer->reply = reply;
	return true;
}

static void await_reply(struct storer *storer, int *ret_fd)
{
	if (storer->has_failed)
		return;
	AUTO(message_free) struct message message = MESSAGE_NONE;
	int r = message_receive(channel_of(storer), sizeof(struct storer_reply), ret_fd, &message);
	if (r >= 0 && !take_reply(storer, &message))
		r = -EPROTO;
	if (r < 0)
		fail(storer, r);
	else if (ret_fd)
		*ret_fd = TAKE(message.fds[0], -1);
	intake_note_progress(storer->intake);
}

static void send_setup(struct storer *storer, struct handed_setup setup, const struct handed_file *files,
                       const struct text_list *paths)
{
	const struct config *config = storer->config;
	AUTO(text_list_free) struct text_list texts = { 0 };
	text_list_add(&texts, "%s", config->settings.directory);
	text_list_add(&texts, "%s", config->settings.reader_group ?: "");
	FOREACH_N(path, paths->items, paths->count)
		text_list_add(&texts, "%s", *path);
	FOREACH_N(text, config->texts.items, config->texts.count)
		text_list_add(&texts, "%s", *text);

	struct allowance allowance = room_allowance();
	storer->buffer_bytes = MIN(allowance.buffer_bytes / COUNT(storer->pieces), PIECE_BYTES);
	setup.max_dirty_bytes = allowance.dirty_bytes;
	setup.log_targets = log_get_targets();
	setup.suspended_limits = config->suspended_limits;
	struct span parts[] = { { .bytes = &setup, .length = sizeof(setup) },
		                { .bytes = files, .length = setup.file_count * sizeof(*files) },
		                texts_join(&texts) };
	send_message(storer, (struct message_header){ .kind = HAND_SETUP }, parts, COUNT(parts), -1);
	free((void *)parts[2].bytes);
}

void storer_start(struct storer *storer, struct handed_setup setup, const struct handed_file *files,
                  const struct text_list *paths)
{
	if (storer->pid != 0 || storer->has_failed)
		return;

	AUTO_FREE int *fds = NULL;
	size_t count = 0;
	int ends[2] = { -1, -1 };
	*APPEND(fds, count) = STDERR_FILENO;
	FOREACH_N(file, files, setup.file_count) {
		if (file->fd >= 0)
			*APPEND(fds, count) = file->fd;
		if (file->is_urgent && ends[0] < 0 && pipe2(ends, O_CLOEXEC | O_NONBLOCK) >= 0)
			*APPEND(fds, count) = ends[1];
	}
	storer->urgent_fd = ends[0];
	AUTO_CLOSE int its_urgent_fd = ends[1];
	setup.urgent_fd = its_urgent_fd;

	storer->fd = program_start(STORER_PROGRAM, environ, fds, count, &storer->pid);
	if (storer->fd < 0)
		fail(storer, storer->fd);
	send_setup(storer, setup, files, paths);
}

void storer_await_urgent_files(struct storer *storer, uint64_t patience_usec)
{
	char bytes[KIB];
	while (storer->urgent_fd >= 0 && intake_expiry(storer->intake) == STOP_NONE &&
	       fd_wait(storer->urgent_fd, POLLIN, clock_deadline(patience_usec)) >= 0 &&
	       read(storer->urgent_fd, bytes, sizeof(bytes)) > 0)
		intake_note_progress(storer->intake);
	intake_note_progress(storer->intake);
	fd_close(&storer->urgent_fd);
}

const struct storer_reply *storer_ask(struct storer *storer, struct message_header header, struct span first,
                                      struct span second, int fd, int *ret_fd)
{
	assert(storer->has_failed || storer->answered_count == storer->sent_count);
	send_message(storer, header, (struct span[]){ first, second }, 2, fd);
	await_reply(storer, ret_fd);
	return &storer->reply;
}

/* A piece has to fit in its pipe, so that filling that never waits for the storer. */
static int open_pieces(struct storer *storer)
{
	storer->buffers = must(aligned_alloc(2 * PIECE_BYTES, 2 * PIECE_BYTES));
	if (storer->buffer_bytes == PIECE_BYTES)
		madvise(storer->buffers, 2 * PIECE_BYTES, MADV_HUGEPAGE);
	else
		madvise(storer->buffers, 2 * PIECE_BYTES, MADV_NOHUGEPAGE);

	for (size_t i = 0; i < COUNT(storer->pieces); i++) {
		struct piece *piece = &storer->pieces[i];
		if (pipe2(piece->pipe_fds, O_CLOEXEC) < 0)
			return last_error();
		fcntl(piece->pipe_fds[1], F_SETPIPE_SZ, storer->buffer_bytes);
		piece->max_bytes = MAX(fcntl(piece->pipe_fds[1], F_GETPIPE_SZ), (int)page_bytes());
		piece->buffer = storer->buffers + i * PIECE_BYTES;
	}
	return 0;
}

static void await_pieces(struct storer *storer, uint64_t most_left)
{
	for (; storer->sent_count - storer->answered_count > most_left; storer->answered_count++)
		await_reply(storer, NULL);
}

static void stop_pieces(struct storer *storer, int error, uint64_t offset)
{
	await_pieces(storer, 0);
	if (storer->reply.failure.stop == STOP_NONE)
		storer->reply.failure = stopped(STOP_WRITE_FAILED, error, offset);
}

struct piece *storer_next_piece(struct storer *storer)
{
	if (!storer->buffers) {
		int r = open_pieces(storer);
		if (r < 0)
			stop_pieces(storer, r, 0);
	}
	await_pieces(storer, COUNT(storer->pieces) - 1);
	if (storer->reply.failure.stop != STOP_NONE)
		return NULL;

	struct piece *piece = &storer->pieces[storer->sent_count % COUNT(storer->pieces)];
	piece->count = 0;
	piece->bytes = 0;
	piece->data_end = 0;
	return piece;
}

void piece_add(struct piece *piece, struct range range)
{
	piece->bytes += range_bytes(range);
	assert(piece->bytes <= piece->max_bytes);
	if (piece->count > 0 && piece->ranges[piece->count - 1].end == range.start)
		piece->ranges[piece->count - 1].end = range.end;
	else if (range_bytes(range) > 0)
		piece->ranges[piece->count++] = range;
}

/* vmsplice() only lends the pages to the pipe. A sandbox may deny it. */
static int fill_pipe(const struct piece *piece)
{
	struct iovec bytes = { .iov_base = piece->buffer, .iov_len = piece->bytes };
	ssize_t lent = MAX(vmsplice(piece->pipe_fds[1], &bytes, 1, 0), 0);
	return write_all(piece->pipe_fds[1], piece->buffer + lent, piece->bytes - lent);
}

void storer_send_piece(struct storer *storer, struct piece *piece, bool is_in_pipe)
{
	if (piece->count == 0)
		return;
	int r = 0;
	if (!is_in_pipe)
		r = fill_pipe(piece);
	if (r < 0) {
		stop_pieces(storer, r, piece->ranges[0].start);
		return;
	}

	struct span ranges = { .bytes = piece->ranges, .length = piece->count * sizeof(struct range) };
	send_message(storer, (struct message_header){ .kind = HAND_PIECE, .numbers = { piece->data_end } }, &ranges, 1,
	             piece->pipe_fds[0]);
	storer->sent_count++;
}

struct transfer_result storer_settle(struct storer *storer)
{
	await_pieces(storer, 0);
	return TAKE(storer->reply.failure, stopped(STOP_NONE, 0, 0));
}

void storer_close(struct storer *storer)
{
	fd_close(&storer->fd);
	fd_close(&storer->urgent_fd);
	if (storer->pid > 0 && !storer->has_failed)
		TEMP_FAILURE_RETRY(waitpid(storer->pid, NULL, 0));
	FOREACH(piece, storer->pieces) {
		if (piece->buffer) {
			close(piece->pipe_fds[0]);
			close(piece->pipe_fds[1]);
		}
	}
	free(storer->buffers);
}
