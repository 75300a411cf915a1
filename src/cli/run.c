/* corecatch run: answers for the crashes and the hang of one command. */
#include "cli/own_capture.h"
#include "cli/watch/watcher.h"

int verb_run(struct command *command)
{
	const char **values = command->values;
	if (!*command->passed_on)
		return fail(EXIT_USAGE, "run needs a command; see corecatch run --help");
	if (values[OPTION_FULL] && (values[OPTION_STACKS] || values[OPTION_REDACT]))
		return fail(EXIT_USAGE, "--full cannot go with --stacks or --redact");
	/* These bundles are made to be uploaded, and a CI job's memory holds its tokens. */
	if (!values[OPTION_FULL] && !values[OPTION_STACKS])
		values[OPTION_REDACT] = "";
	if (own_capture_prepare(command) != 0)
		return EXIT_CANNOT_WATCH;
	return watch_command(command, answers_add_crash);
}
