/* corecatch: what people type. */
#include <locale.h>
#include <signal.h>

#include "base/log.h"
#include "base/text.h"
#include "build.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "crash/run_folder.h"

static int open_store(struct command *command)
{
	const struct settings *settings = &command->config.settings;
	bool writes = command->verb->store_use == WRITES_STORE && !command->values[OPTION_DRY_RUN];

	/* A process is let go before its crash has a record. */
	if (!captures_await_records(settings))
		log_line(LOG_WARNING, "corecatch: a crash is still waiting for %s, which may hang.",
		         settings->directory);

	/* Reading comes first, so that no verb makes a store. */
	int r = store_open(&command->store, settings, STORE_READ);
	if (r >= 0 && writes) {
		store_close(&command->store);
		r = store_open(&command->store, settings, STORE_WRITE);
	}
	if (r >= 0 || r == -ENOENT)
		return 0;
	AUTO_FREE char *explanation = store_explain(settings, r);
	return fail(EXIT_FAILURE, "%s", explanation);
}

static void print_version(void)
{
	puts("corecatch " VERSION);
	if (!HAS_SERVICE)
		puts("It was built without the handler and the daemon, and cannot read the journal.");
	if (!HAS_CURL)
		puts("It was built without libcurl, and cannot reach symbol servers or Sentry.");
}

static int run(struct command *command)
{
	if (command->verb->needs_service && !HAS_SERVICE)
		return fail(
			EXIT_FAILURE,
			"%s needs the handler and the daemon, which this build leaves out; install corecatch's package",
			command->verb->name);

	/* With the defaults in its place, a verb would act on some other store than was meant. */
	const char *path = command->values[OPTION_CONFIG];
	if (path && !streq(path, CONFIG_PATH) && command->verb->run != verb_unregister && access(path, R_OK) < 0)
		return fail(EXIT_FAILURE, "%s cannot be read: %m", path);

	config_load(&command->config, path);
	if (command->verb->run != verb_doctor && command->verb->run != verb_run)
		config_log_problems(&command->config);
	if (command->verb->store_use != USES_NO_STORE && open_store(command) != 0)
		return EXIT_FAILURE;
	return command->verb->run(command);
}

int main(int argc, char **argv)
{
	setlocale(LC_CTYPE, "");

	AUTO(command_free) struct command command;
	int status = command_parse(&command, argc, argv);
	if (status)
		return status;

	/* The command that "run" starts gets its signals as they were. */
	if (!command.verb || command.verb->run != verb_run)
		signal(SIGPIPE, SIG_DFL);
	if (command.values[OPTION_VERSION])
		print_version();
	else if (command.values[OPTION_HELP] || !command.verb)
		command_print_help(command.verb);
	else
		status = run(&command);

	pager_end();
	interrupts_resume();
	if (fflush(stdout) != 0 || ferror(stdout))
		return fail(EXIT_FAILURE, "the output could not be written: %m");
	return status;
}
