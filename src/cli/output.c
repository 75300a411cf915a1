/* Opening and finishing the file that dump or export writes. */
#include "cli/output.h"

#include <signal.h>

#include "base/io.h"
#include "boundary/reader.h"
#include "cli/select.h"
#include "cli/terminal.h"

void output_close(struct output *output)
{
	if (output->temporary)
		unlink(output->temporary);
	free(output->temporary);
	fd_close(&output->fd);
}

int output_open(struct output *output, const char *path)
{
	/* Only a plain file is replaced. /dev/stdout is a link to whatever stdout is. */
	struct stat st;
	if (!streq(path, "-") && !streq(path, "/dev/stdout"))
		output->path = path;
	if (!output->path) {
		output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
	} else if (stat(path, &st) >= 0 && !S_ISREG(st.st_mode)) {
		output->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	} else {
		interrupts_defer();
		AUTO_FREE char *name = text_format("%.*s.corecatch-XXXXXX", (int)(path_basename(path) - path), path);
		output->fd = mkostemp(name, O_CLOEXEC);
		if (output->fd >= 0)
			output->temporary = TAKE(name, NULL);
	}

	if (output->fd < 0)
		return fail(EXIT_FAILURE, "%s cannot be written: %m", output->path ?: "stdout");
	if (isatty(output->fd))
		return fail(EXIT_USAGE, "this is binary data, and stdout is a terminal; give -o FILE, or use a pipe");
	return 0;
}

int output_finish(struct output *output, int result, const struct command *command, const char *name)
{
	if (result >= 0 && close(TAKE(output->fd, -1)) < 0)
		result = last_error();
	if (result >= 0 && output->temporary && rename(output->temporary, output->path) < 0)
		result = last_error();
	if (result >= 0)
		free(TAKE(output->temporary, NULL));

	/* The thread that met the closed pipe may be one that takes no signals. */
	if (result == -EPIPE)
		raise(SIGPIPE);
	if (result >= 0 || result == -EINTR || result == -EPIPE)
		return result < 0;
	if (result == -EBADMSG || result == -ENODATA || result == READER_FAILED)
		return crash_fail(command, name, result);
	return fail(EXIT_FAILURE, "%s could not be copied to %s: %s", name, output->path ?: "stdout",
	            strerror(-result));
}
