/* corecatch dump and corecatch export. A file appears under its name only when it is whole. */
#include <signal.h>

#include "archive/bundle.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/select.h"
#include "cli/terminal.h"

struct output {
	const char *path; /* NULL for stdout */
	char *temporary;
	int fd;
};

static void output_close(struct output *output)
{
	if (output->temporary)
		unlink(output->temporary);
	free(output->temporary);
	fd_close(&output->fd);
}

static int output_open(struct output *output, const char *path)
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

/* result is that of writing the store's file of this name. Gives the exit status. */
static int output_finish(struct output *output, int result, const struct command *command, const char *name)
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
	if (result == -EBADMSG || result == -ENODATA)
		return crash_fail(command, name, result);
	return fail(EXIT_FAILURE, "%s could not be copied to %s: %s", name, output->path ?: "stdout",
	            strerror(-result));
}

static bool is_empty_file(int fd)
{
	struct stat st;
	return fstat(fd, &st) >= 0 && S_ISREG(st.st_mode) && st.st_size == 0 && lseek(fd, 0, SEEK_CUR) == 0 &&
	       !(fcntl(fd, F_GETFL) & O_APPEND);
}

static int write_core(const struct command *command, const struct record *record, struct corefile *core, int fd,
                      struct progress progress)
{
	(void)command, (void)record;
	if (!is_empty_file(fd))
		return extract_to_stream(core, fd, progress);

	/* Of its full size but with pieces missing, it would pass for the core. */
	int r = extract_to_file(core, fd, progress);
	if (r < 0)
		file_resize(fd, 0);
	lseek(fd, 0, SEEK_END);
	return r;
}

static int write_bundle(const struct command *command, const struct record *record, struct corefile *core, int fd,
                        struct progress progress)
{
	AUTO(layout_free) struct layout layout = { 0 };
	layout_make(&layout, &command->store, record, core);
	if (layout.missing > 0)
		log_line(LOG_WARNING, "corecatch: %zu of its binaries were not kept, so the bundle lacks them.",
		         layout.missing);
	AUTO_FREE char *error_report = crash_read_error_report(&command->store, record);
	return bundle_write(fd, record, error_report, core, &layout, progress);
}

static int write_out(struct command *command, __typeof__(write_core) *write_function)
{
	AUTO_RECORD struct record *record = crash_select(command, crash_selector(command));
	AUTO(corefile_close) struct corefile core = COREFILE_NONE;
	AUTO(output_close) struct output output = { .fd = -1 };
	const char *name = NULL;
	if (!record)
		return EXIT_FAILURE;
	int status = crash_open(command, record, write_function == write_bundle, &core, &name);
	if (status == 0)
		status = output_open(&output, command->values[OPTION_OUTPUT]);
	if (status)
		return status;

	struct progress_bar bar;
	int r = write_function(command, record, &core, output.fd, progress_bar_start(&bar, "Writing"));
	progress_bar_end(&bar);
	return output_finish(&output, r, command, name);
}

int verb_dump(struct command *command)
{
	return write_out(command, write_core);
}

int verb_export(struct command *command)
{
	return write_out(command, write_bundle);
}
