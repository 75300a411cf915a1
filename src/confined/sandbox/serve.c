/* The socket is stdin. The reader ends when that is closed, or when its parent dies. */
#include "sandbox/serve.h"

#include <signal.h>
#include <sys/resource.h>

/* A core's notes may have 1 GiB, and a redacted copy of them as much again. */
#define MEMORY_BYTES (3 * GIB)
#define EXIT_USAGE 2
#define EXIT_NOT_CONFINED 3

static const struct channel channel = { .fd = STDIN_FILENO };

int say(enum message_kind kind, uint64_t first, uint64_t second, struct span bytes)
{
	struct message_header header = { .kind = kind, .numbers = { first, second } };
	return message_send(channel, header, &bytes, 1, NULL, 0);
}

static int say_pieces(void *context, const void *data, size_t length, uint64_t offset)
{
	(void)context;
	int r = 0;
	for (size_t done = 0; done < length && r >= 0; done += PIECE_MAX_BYTES)
		r = say(SAY_PIECE, offset + done, 0,
		        (struct span){ .bytes = (const char *)data + done,
		                       .length = MIN(length - done, PIECE_MAX_BYTES) });
	return r;
}

struct sink sink_of_pieces(void)
{
	return (struct sink){ .write = say_pieces };
}

static int say_progress(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
	(void)context;
	return say(SAY_PROGRESS, done_bytes, total_bytes, (struct span){ 0 });
}

struct progress progress_of_job(void)
{
	return (struct progress){ .report = say_progress };
}

int say_and_wait(enum message_kind kind, uint64_t first, uint64_t second)
{
	AUTO(message_free) struct message answer = MESSAGE_NONE;
	int r = say(kind, first, second, (struct span){ 0 });
	if (r < 0)
		return r;
	return message_receive(channel, 0, false, &answer);
}

void reply_with_text(struct reply *reply, char *text)
{
	reply->owned = text;
	reply->parts[0] = span_of_text(text ?: "");
}

static int confine(unsigned calls)
{
	closefrom(STDERR_FILENO + 1);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	if (chdir("/") < 0)
		return last_error();
	int r = sandbox_limit(RLIMIT_DATA, MEMORY_BYTES);
	if (r < 0)
		return r;

	/*
	 * A user namespace may have no second user. The filter makes up for that: a process that can open nothing and
	 * name no other process gains nothing from its user. That does not hold for the courier.
	 */
	r = sandbox_leave_root();
	if ((calls & CALLS_OF_COURIER) && (r < 0 || sandbox_limit_files() < 0))
		return -EPERM;
	return calls_limit(calls);
}

int serve(job_function *const jobs[JOB_COUNT], void *state, unsigned calls)
{
	struct stat input;
	if (fstat(STDIN_FILENO, &input) < 0 || !S_ISSOCK(input.st_mode)) {
		fprintf(stderr, "%s is started by corecatch's other programs, and is of no use alone.\n",
		        program_invocation_short_name);
		return EXIT_USAGE;
	}
	if (confine(calls) < 0)
		return EXIT_NOT_CONFINED;

	for (;;) {
		AUTO(message_free) struct message request = MESSAGE_NONE;
		int r = message_receive(channel, MEMORY_BYTES, true, &request);
		if (r == -EPIPE)
			return EXIT_SUCCESS;
		if (r < 0 || request.header.kind >= JOB_COUNT || !jobs[request.header.kind])
			return EXIT_FAILURE;

		struct reply reply = { 0 };
		struct message_header done = { .kind = SAY_DONE };
		done.error = jobs[request.header.kind](state, &request, &reply);
		memcpy(done.numbers, reply.numbers, sizeof(done.numbers));
		message_send(channel, done, reply.parts, COUNT(reply.parts), NULL, 0);
		free(reply.owned);
	}
}
