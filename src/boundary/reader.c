/* The life of a reader's process. It starts with our privileges, and gives them up before its first request. */
#include "boundary/reader.h"

#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "build.h"

#define SAMPLE_EVERY_USEC (50 * MSEC)
#define EXIT_TIMEOUT_USEC SEC
#define MAX_ERRNO 4095

/* A job that is under way. */
struct asking {
	struct reader *reader;
	const struct request *request;
	uint64_t start_usec; /* monotonic */
	uint64_t output_bytes, done_bytes, total_bytes;
	int stopped_by; /* what one of the request's own functions gave */
};

/* Gives its wait status, or -errno. One that is stuck in the kernel is left behind. */
static int end_process(struct reader *reader)
{
	AUTO_CLOSE int pidfd = TAKE(reader->pidfd, -1), fd = TAKE(reader->fd, -1);
	if (pidfd < 0)
		return -ESRCH;

	syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0);
	int status = 0, r = fd_wait(pidfd, POLLIN, clock_deadline(EXIT_TIMEOUT_USEC));
	if (r < 0)
		return r;
	if (waitpid(reader->pid, &status, WNOHANG) < 0)
		return last_error();
	return status;
}

/* error is what went wrong on our side. */
static int fail(struct reader *reader, int error)
{
	int status = end_process(reader);
	AUTO_FREE char *how = NULL;
	if (error == -EPIPE || (status > 0 && WIFEXITED(status)))
		how = child_describe(status);
	else if (error == -EPROTO)
		how = text_copy("gave an answer that cannot be right");
	else
		how = child_describe(error);

	text_set(&reader->failure, "%s %s", reader->program, how);
	log_line(LOG_WARNING, "%s.", reader->failure);
	return READER_FAILED;
}

int reader_reject(struct reader *reader)
{
	return fail(reader, -EPROTO);
}

/* Such as "https_proxy=..." and "NO_PROXY=...". The rest of our environment may hold keys. */
static bool is_proxy_setting(const char *variable)
{
	size_t length = strcspn(variable, "="), suffix_length = strlen("_proxy");
	return length > suffix_length && strncasecmp(variable + length - suffix_length, "_proxy", suffix_length) == 0;
}

int program_start(const char *name, char *const *environment, const int *kept_fds, size_t kept_count, pid_t *ret_pid)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return last_error();
	AUTO_CLOSE int our_fd = ends[0], its_fd = ends[1];
	/* So that both sides can work at once, as far as net.core.wmem_max lets them. */
	FOREACH(end, ends)
		setsockopt(*end, SOL_SOCKET, SO_SNDBUF, &(int){ 4 * PIECE_MAX_BYTES }, sizeof(int));

	AUTO(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
	AUTO(posix_spawnattr_destroy) posix_spawnattr_t attributes;
	posix_spawn_file_actions_init(&actions);
	int last_fd = STDERR_FILENO;
	FOREACH_N(fd, kept_fds, kept_count) {
		posix_spawn_file_actions_adddup2(&actions, *fd, *fd);
		if (*fd == STDERR_FILENO)
			last_fd = STDOUT_FILENO;
	}
	for (int fd = STDIN_FILENO; fd <= last_fd; fd++)
		posix_spawn_file_actions_adddup2(&actions, its_fd, fd);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

	AUTO_FREE char *path = path_of_own_program(name);
	int error = posix_spawn(ret_pid, path, &actions, &attributes, (char *[]){ path, NULL }, environment);
	if (error != 0)
		return -error;
	return TAKE(our_fd, -1);
}

static int start(struct reader *reader)
{
	AUTO_FREE char **environment = NULL;
	size_t count = 0;
	for (char **variable = environ; reader->uses_network && *variable; variable++)
		if (is_proxy_setting(*variable))
			*APPEND(environment, count) = *variable;
	*APPEND(environment, count) = NULL;

	reader->fd = program_start(reader->program, environment, NULL, 0, &reader->pid);
	if (reader->fd < 0)
		return reader->fd;
	reader->pidfd = syscall(SYS_pidfd_open, reader->pid, 0);
	if (reader->pidfd < 0)
		return last_error();
	return 0;
}

void reader_start(struct reader *reader)
{
	if (reader->pid != 0 || reader->failure || reader->fd >= 0)
		return;
	if (reader->uses_network && !HAS_CURL) {
		reader->failure = text_copy("this corecatch was built without libcurl, which that needs");
		return;
	}
	int r = start(reader);
	if (r < 0)
		fail(reader, r);
}

void reader_close(struct reader *reader)
{
	end_process(reader);
	free(TAKE(reader->failure, NULL));
}

static uint64_t used_usec(const struct reader *reader)
{
	clockid_t cpu_clock;
	if (clock_getcpuclockid(reader->pid, &cpu_clock) != 0)
		return reader->slept_usec;
	return reader->slept_usec + clock_read(cpu_clock);
}

static bool has_run_out_of_time(const struct asking *asking)
{
	const struct reader *reader = asking->reader;
	return used_usec(reader) > reader->patience_usec ||
	       clock_monotonic() - asking->start_usec > reader->max_job_usec;
}

/* Short waits add up, so a reader cannot hold us with a trickle of bytes. */
static int wait_for_reader(void *context, short events)
{
	struct asking *asking = context;
	struct reader *reader = asking->reader;
	uint64_t start_usec = clock_monotonic();
	int r = fd_wait(reader->fd, events, start_usec + sub_or_zero(SAMPLE_EVERY_USEC, reader->unsampled_usec));
	reader->unsampled_usec += clock_monotonic() - start_usec;
	if (r < 0 && r != -ETIMEDOUT)
		return r;
	if (reader->unsampled_usec < SAMPLE_EVERY_USEC)
		return 0;

	/* If it has just answered, it may be asleep only because we are slow. One sample counts for no more than
	 * itself. */
	reader->unsampled_usec = 0;
	if (!child_is_runnable(reader->pid))
		reader->slept_usec += SAMPLE_EVERY_USEC;
	if (has_run_out_of_time(asking))
		return -ETIMEDOUT;
	asking->stopped_by = progress_report(asking->request->progress, asking->done_bytes, asking->total_bytes);
	return asking->stopped_by;
}

static struct channel channel_of(struct asking *asking)
{
	return (struct channel){ .fd = asking->reader->fd, .wait = wait_for_reader, .context = asking };
}

int reader_go_on(struct reader *reader)
{
	struct asking asking = { .reader = reader, .request = &(struct request){ 0 }, .start_usec = clock_monotonic() };
	int r = message_send(channel_of(&asking), (struct message_header){ .kind = SAY_DONE }, NULL, 0, NULL, 0);
	if (r < 0)
		return fail(reader, r);
	return 0;
}

/* A file that we are still writing is opened anew. *copy is then to be closed. */
static int for_reading_only(int fd, int *copy)
{
	if ((fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
		return fd;
	*copy = reopen(fd, O_RDONLY);
	return *copy;
}

static int send_request(struct asking *asking)
{
	const struct request *request = asking->request;
	AUTO_CLOSE int first_copy = -1, second_copy = -1;
	int fds[MESSAGE_MAX_FDS];
	size_t count = 0;
	if (request->file)
		fds[count++] = for_reading_only(*request->file, &first_copy);
	if (request->second_file)
		fds[count++] = for_reading_only(*request->second_file, &second_copy);
	else if (request->output)
		fds[count++] = *request->output;
	for (size_t i = 0; i < count; i++) {
		asking->stopped_by = MIN(fds[i], 0);
		if (fds[i] < 0)
			return fds[i];
	}

	struct message_header header = { .kind = request->job,
		                         .is_compressed = request->is_compressed,
		                         .numbers = { request->numbers[0], request->numbers[1] } };
	struct span bytes = request->bytes;
	AUTO_FREE void *joined = NULL;
	if (request->texts) {
		bytes = texts_join(request->texts);
		joined = (void *)bytes.bytes;
	}
	return message_send(channel_of(asking), header, &bytes, 1, fds, count);
}

static int take_piece(struct asking *asking, const struct message *piece)
{
	const struct request *request = asking->request;
	uint64_t offset = piece->header.numbers[0], length = piece->header.length;
	if (!request->sink.write || length == 0 || (request->is_in_order && offset != asking->output_bytes) ||
	    add_or_max(MAX(offset, asking->output_bytes), length) > request->max_output_bytes)
		return -EPROTO;
	asking->output_bytes += length;
	return sink_write(request->sink, piece->bytes, length, offset);
}

static int take_notice(struct asking *asking, const struct message *notice)
{
	const struct request *request = asking->request;
	if (notice->header.kind == SAY_PIECE)
		return take_piece(asking, notice);
	if (notice->header.kind == SAY_PROGRESS) {
		asking->done_bytes = notice->header.numbers[0];
		asking->total_bytes = notice->header.numbers[1];
		return progress_report(request->progress, asking->done_bytes, asking->total_bytes);
	}
	if (!request->take_notice)
		return -EPROTO;
	return request->take_notice(request->context, notice);
}

/* Gives 0 once the reader has said that it is done. */
static int await_reply(struct asking *asking, struct message *reply)
{
	size_t max_reply_bytes = asking->request->max_reply_bytes;
	for (unsigned count = 1;; count++) {
		message_free(reply);
		int r = message_receive(channel_of(asking), MAX(max_reply_bytes, PIECE_MAX_BYTES), false, reply);
		if (r < 0)
			return r;

		const struct message_header *header = &reply->header;
		if (header->kind == SAY_DONE) {
			const struct request *request = asking->request;
			if (request->is_in_order && header->error == 0 && header->numbers[0] != asking->output_bytes)
				return -EPROTO;
			if (header->length > max_reply_bytes || header->error > 0 || header->error < -MAX_ERRNO)
				return -EPROTO;
			return 0;
		}
		r = take_notice(asking, reply);
		if (r != -EPROTO)
			asking->stopped_by = r;
		if (r != 0)
			return r;
		/* One that talks without end never makes us wait. */
		if (count % 1024 == 0 && has_run_out_of_time(asking))
			return -ETIMEDOUT;
	}
}

int reader_ask(struct reader *reader, const struct request *request, struct message *reply)
{
	reader_start(reader);
	if (reader->fd < 0)
		return READER_FAILED;

	struct asking asking = { .reader = reader, .request = request, .start_usec = clock_monotonic() };
	AUTO(message_free) struct message done = MESSAGE_NONE;
	int r = send_request(&asking);
	if (r == 0)
		r = await_reply(&asking, &done);
	if (asking.stopped_by != 0) {
		end_process(reader);
		return asking.stopped_by;
	}
	if (r != 0)
		return fail(reader, r);

	r = done.header.error;
	if (reply)
		SWAP(*reply, done);
	return r;
}

bool reader_says_yes(struct reader *reader, const struct request *request)
{
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	return reader_ask(reader, request, &reply) == 0 && reply.header.numbers[0] == 1;
}

char *reader_ask_for_text(struct reader *reader, struct request request)
{
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	request.max_reply_bytes = PATH_MAX;
	if (reader_ask(reader, &request, &reply) != 0 || !*reply.bytes)
		return NULL;
	return TAKE(reply.bytes, NULL);
}
