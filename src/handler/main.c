/* corecatch-handler: the kernel starts one for each crash, with the core on stdin. */
#include <signal.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "build.h"
#include "capture/capture.h"
#include "report/entries.h"

static const char usage[] =
	"Usage: corecatch-handler [--config=FILE] [P=%P I=%I u=%u g=%g s=%s t=%t c=%c d=%d F=%F] < CORE\n"
	"\n"
	"Stores the core on stdin. The kernel runs this once \"corecatch register\" has; run by\n"
	"hand, it imports a core file. See corecatch-handler(8).\n";

/* The kernel starts a handler with fds 1 and 2 closed, so the first files opened would land there. */
static void fill_standard_fds(void)
{
	bool by_hand = fcntl(STDERR_FILENO, F_GETFD) >= 0;
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
			open("/", O_RDONLY);
	log_set_targets(LOG_TO_JOURNAL | (by_hand ? LOG_TO_STDERR : LOG_TO_KMSG));
}

/* What is missing, empty or unknown is passed over: no argument is worth a core. */
static struct arguments parse_arguments(char **argv, const char **ret_config_path)
{
	struct arguments arguments;
	const struct {
		const char *prefix;
		uint64_t *value;
	} keys[] = {
		{ "P=", &arguments.pid },        { "I=", &arguments.tid },      { "u=", &arguments.uid },
		{ "g=", &arguments.gid },        { "s=", &arguments.signal },   { "t=", &arguments.time },
		{ "c=", &arguments.core_limit }, { "d=", &arguments.dumpable }, { "F=", &arguments.pidfd },
	};

	FOREACH(key, keys)
		*key->value = UNKNOWN;
	for (; *argv; argv++) {
		if (streq(*argv, "--config") && argv[1])
			*ret_config_path = *++argv;
		else if (*(text_after(*argv, "--config=") ?: ""))
			*ret_config_path = text_after(*argv, "--config=");
		FOREACH(key, keys)
			text_to_number(text_after(*argv, key->prefix) ?: "", key->value);
	}
	if (arguments.uid >= UINT32_MAX)
		arguments.uid = UNKNOWN;
	return arguments;
}

static int handle(struct capture *capture)
{
	capture_open_process(capture);
	int r = store_open(&capture->store, &capture->settings, STORE_WRITE);
	capture_confine(capture);
	capture_read_head(capture);
	if (r >= 0)
		r = capture_begin(capture);
	if (r < 0)
		return r;

	if (capture->decision.keep != KEEP_RECORD)
		entry_started(capture->record);
	capture_stacks(capture);
	capture_decide(capture);
	capture_move(capture);
	return capture_finish(capture);
}

int main(int argc, char **argv)
{
	uint64_t start_usec = clock_monotonic();
	fill_standard_fds();
	if (argc == 2 && streq(argv[1], "--version"))
		return puts("corecatch-handler " VERSION) < 0;
	if (argc == 2 && (streq(argv[1], "--help") || streq(argv[1], "-h")))
		return fputs(usage, stdout) < 0;
	if (isatty(STDIN_FILENO)) {
		fputs(usage, stderr);
		return 2;
	}
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);

	const char *config_path = NULL;
	struct arguments arguments = parse_arguments(argv + (argc > 0), &config_path);
	AUTO(config_free) struct config config;
	config_load(&config, config_path);

	AUTO(capture_free) struct capture capture;
	capture_init(&capture, &config, arguments, start_usec);
	int r = handle(&capture);
	watchdog_release(&capture.watchdog);

	config_log_problems(&config);
	AUTO_FREE char *explanation = r < 0 ? store_explain(&config.settings, r) : NULL;
	if (r >= 0)
		entry_outcome(&capture.store, capture.record);
	else if (capture.has_record_file)
		log_failure(r, "The record of %s could not be finished, and is left to corecatchd",
		            record_id(capture.record));
	else
		entry_lost(capture.record, explanation);
	return r < 0;
}
