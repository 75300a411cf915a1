/* corecatch-handler: the kernel starts one for each crash, with the core on stdin. Or it listens for crashes. */
#include <signal.h>

#include "base/clock.h"
#include "base/log.h"
#include "build.h"
#include "handler/capture.h"
#include "handler/listener.h"

static const char usage[] =
	"Usage: corecatch-handler [--config=FILE] [P=%P I=%I u=%u g=%g s=%s t=%t c=%c d=%d F=%F] < CORE\n"
	"       corecatch-handler [--config=FILE] --listen=PATH\n"
	"\n"
	"Stores the core on stdin. The kernel runs this once \"corecatch register\" has; run by\n"
	"hand, it stores a core file. With --listen it serves the kernel's coredump socket.\n"
	"See corecatch-handler(8).\n";

/* The kernel starts a handler with fds 1 and 2 closed, so the first files opened would land there. */
static void fill_standard_fds(void)
{
	bool by_hand = fcntl(STDERR_FILENO, F_GETFD) >= 0;
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
			open("/", O_RDONLY);
	/* Under systemd, stderr is the journal too, and a write to it would wait for journald. */
	if (by_hand && !getenv("NOTIFY_SOCKET"))
		log_set_targets(LOG_TO_JOURNAL | LOG_TO_STDERR);
	else
		log_set_targets(LOG_TO_JOURNAL | LOG_TO_KMSG);
}

int main(int argc, char **argv)
{
	uint64_t start_usec = clock_monotonic();
	fill_standard_fds();
	if (argc == 2 && streq(argv[1], "--version"))
		return puts("corecatch-handler " VERSION) < 0;
	if (argc == 2 && (streq(argv[1], "--help") || streq(argv[1], "-h")))
		return fputs(usage, stdout) < 0;
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);

	struct arguments arguments = arguments_parse(argv + MIN(argc, 1));
	if (arguments.listen_path)
		return listener_run(&arguments) < 0;
	if (isatty(STDIN_FILENO)) {
		fputs(usage, stderr);
		return 2;
	}
	/* A machine that shuts down sends these to everybody, and then waits. An early release has let it get that far.
	 */
	if (arguments.pid != UNKNOWN) {
		signal(SIGTERM, SIG_IGN);
		signal(SIGHUP, SIG_IGN);
	}
	AUTO(config_free) struct config config;
	config_load(&config, arguments.config_path);

	AUTO(intake_close) struct intake intake;
	intake_open(&intake, STDIN_FILENO, start_usec);
	if (!capture_run(&config, &arguments, &intake))
		return EXIT_FAILURE;
	return EXIT_SUCCESS;
}
