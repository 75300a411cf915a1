/* corecatch run: answers for the crashes and the hang of one command. */
#include "base/clock.h"
#include "cli/own_capture.h"
#include "cli/watch/watch.h"

static void answer(void *context, const struct living *living, int socket_fd)
{
	/* The answer is written in one piece, since the command goes on writing to the same place. */
	static char buffer[MIB];
	setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));

	struct held_process held = {
		.pid = living->process.pid,
		.tid = living->process.tid,
		.signal_number = living->signal.si_signo,
		.socket_fd = socket_fd,
		.start_usec = clock_monotonic(),
		.order = { .keep = KEEP_FULL, .memory_fd = living->process.mem_fd },
	};
	if (held.signal_number == 0) {
		held.order.is_snapshot = true;
		held.order.keep = KEEP_STACKS;
	}
	AUTO(reader_close) struct reader reader = READER_NEW;
	reader_start(&reader);
	putchar('\n');
	ordered_answer(context, &held, &reader, false);
}

int verb_run(struct command *command)
{
	if (!*command->passed_on)
		return fail(EXIT_USAGE, "run needs a command; see corecatch run --help");
	const char **values = command->values;
	if (values[OPTION_FULL] && (values[OPTION_STACKS] || values[OPTION_REDACT]))
		return fail(EXIT_USAGE, "--full cannot go with --stacks or --redact");
	/* These bundles are made to be uploaded, and a CI job's memory holds its tokens. */
	if (!values[OPTION_FULL] && !values[OPTION_STACKS])
		values[OPTION_REDACT] = "";
	if (ordered_check_output(command) != 0)
		return EXIT_CANNOT_WATCH;
	return watch_command(&(struct watch_options){ .argv = command->passed_on,
	                                              .timeout_usec = command->timeout_usec,
	                                              .answer = answer,
	                                              .context = command });
}
