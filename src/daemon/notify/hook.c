/* Runs a hook's command. Facts reach it as JSON on stdin, never through its arguments or a shell. */
#include "daemon/notify/hook.h"

#include "base/child.h"
#include "base/log.h"
#include "base/text.h"

/* Other values may stand in quotes as a whole, and so may this one, unless it is the name of one file. */
static char **split_command(const char *command)
{
	AUTO_FREE char **words = must(command_split(command));
	if (words[1] || access(words[0], F_OK) == 0)
		return TAKE(words, NULL);
	AUTO_FREE char **inner = command_split(words[0]);
	if (inner && inner[0])
		return TAKE(inner, NULL);
	return TAKE(words, NULL);
}

char *hook_run(const struct store *store, const struct record *record, const char *name,
               const struct settings *settings)
{
	AUTO_RECORD struct record *shown = crash_with_paths(store, record);
	record_forget_values(shown);
	AUTO_FREE char *input = record_format(shown, RECORD_FOR_HOOK);
	text_append(&input, "\n");
	AUTO_CLOSE int input_fd = child_buffer(input);
	if (input_fd < 0)
		return text_format("Its input could not be made: %s.", strerror(-input_fd));
	AUTO_FREE char *output = NULL;
	AUTO_FREE char **argv = split_command(settings->command);
	AUTO_FREE char *id_variable = text_format("CORECATCH_ID=%s", record->id);

	struct child_options options = {
		.argv = argv,
		.fds = { input_fd },
		.environment = (char *[]){ id_variable, NULL },
		.user = settings->user,
	};
	/* A daemon that is not root can be nobody else, and "root" is only the default. */
	if (geteuid() != 0 && streq(settings->user, "root"))
		options.user = NULL;
	int result = child_run_logged(options, settings->timeout_usec, &output);
	if (result == 0)
		return NULL;

	AUTO_FREE char *how = child_describe(result);
	AUTO_FREE char *ending = text_copy(".");
	if (*text_trim(output))
		text_set(&ending, ": %s", text_trim(output));
	log_line(LOG_WARNING, "[Hook %s] %s for %s, and will be tried again%s", name, how, record->id, ending);
	return text_format("The command %s.", how);
}
