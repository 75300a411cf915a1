/* corecatchd: all that can wait until the crashed process has been let go. */
#include <getopt.h>
#include <signal.h>

#include "base/journal.h"
#include "base/log.h"
#include "build.h"
#include "daemon/loop.h"

static const char usage[] = "Usage: corecatchd [--config=FILE] [--once]\n"
			    "\n"
			    "Traces, compresses, announces, uploads and prunes the crashes in the store.\n"
			    "With --once it does what is due and exits. See corecatchd(8).\n";

static unsigned choose_log_targets(void)
{
	if (getenv("JOURNAL_STREAM") && getenv("NOTIFY_SOCKET"))
		return LOG_TO_JOURNAL | LOG_TO_KMSG;
	if (journal_exists())
		return LOG_TO_JOURNAL | LOG_TO_STDERR;
	return LOG_TO_JOURNAL | LOG_TO_STDOUT;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "config", required_argument, NULL, 'c' },
		{ "once", no_argument, NULL, '1' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};

	const char *config_path = NULL;
	bool once = false;
	for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) >= 0;) {
		switch (option) {
		case 'h':
			return fputs(usage, stdout) < 0;
		case 'V':
			return puts("corecatchd " VERSION) < 0;
		case 'c':
			config_path = optarg;
			break;
		case '1':
			once = true;
			break;
		default:
			return 2;
		}
	}
	if (optind < argc) {
		log_line(LOG_ERR, "corecatchd: unexpected argument \"%s\"; see corecatchd --help", argv[optind]);
		return 2;
	}
	/* The defaults would have it prune some other store than was meant. */
	if (config_path && strcmp(config_path, CONFIG_PATH) != 0 && access(config_path, R_OK) < 0)
		return log_failure(last_error(), "corecatchd: %s cannot be read", config_path) < 0;

	log_set_targets(choose_log_targets());
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	return daemon_run(config_path, once) < 0;
}
