/* corecatch dump and corecatch export. A file appears under its name only when it is whole. */
#include <signal.h>

#include "archive/bundle.h"
#include "archive/stacksfile.h"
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

static int write_core(struct corefile *core, int fd, struct progress progress)
{
	if (!is_empty_file(fd))
		return extract_to_stream(core, fd, progress);

	/* Of its full size but with pieces missing, it would pass for the core. */
	int r = extract_to_file(core, fd, progress);
	if (r < 0)
		file_resize(fd, 0);
	lseek(fd, 0, SEEK_END);
	return r;
}

int verb_dump(struct command *command)
{
	AUTO_RECORD struct record *record = crash_select(command, crash_selector(command));
	AUTO(corefile_close) struct corefile core = COREFILE_NONE;
	AUTO(output_close) struct output output = { .fd = -1 };
	const char *name = NULL;
	if (!record || crash_open(command, record, false, &core, &name) != 0)
		return EXIT_FAILURE;
	int status = output_open(&output, command->values[OPTION_OUTPUT]);
	if (status != 0)
		return status;

	struct progress_bar bar;
	int r = write_core(&core, output.fd, progress_bar_start(&bar, "Writing"));
	progress_bar_end(&bar);
	return output_finish(&output, r, command, name);
}

/* What goes into a bundle. */
struct contents {
	struct record *record;
	struct corefile core;
	const char *name; /* of the store's file that the core is made from */
	bool has_heap;
	char *error_report;
};

static void contents_free(struct contents *contents)
{
	record_free(&contents->record);
	corefile_close(&contents->core);
	free(contents->error_report);
}

static int open_core(struct contents *contents, struct command *command)
{
	/* The heap has copies of everything, so a redacted bundle has only the stacks. */
	bool redacts = command->values[OPTION_REDACT];
	if (redacts && crash_stacks(contents->record))
		command->values[OPTION_STACKS] = "";
	if (crash_open(command, contents->record, true, &contents->core, &contents->name) != 0)
		return EXIT_FAILURE;

	bool is_full_core = streq(contents->name, crash_core(contents->record));
	contents->has_heap = is_full_core && !redacts;
	if (contents->has_heap)
		return 0;
	AUTO(corefile_close) struct corefile stored = TAKE(contents->core, COREFILE_NONE);
	int r = stacks_for_export(&stored, is_full_core, redacts, &contents->core);
	if (r < 0)
		return crash_fail(command, contents->name, r);
	return 0;
}

static void redact(struct record *record)
{
	record->redacted = true;
	text_replace(&record->process.cmdline, NULL);
	text_replace(&record->last_output, NULL);
}

static void tell_what_it_holds(const struct contents *contents)
{
	const struct record *record = contents->record;
	AUTO_FREE char *text = text_copy("the threads' stacks and what they point to, which may include secrets");
	if (contents->has_heap)
		text_set(&text, "all of the process's memory, with its environment and any secrets");
	if (record->process.cmdline)
		text_append(&text, "; its arguments");
	if (record->last_output)
		text_append(&text, "; its last output");
	if (contents->error_report)
		text_append(&text, "; the JVM's report, which lists arguments and some of the environment");
	if (record->message)
		text_append(&text, "; its message");
	log_line(LOG_NOTICE, "The bundle holds %s; the names of its host and files; and its binaries.", text);
	if (!record->redacted)
		log_line(LOG_NOTICE,
		         "--redact leaves out the heap, the environment, the arguments and the last output.");
}

int verb_export(struct command *command)
{
	AUTO(contents_free)
	struct contents contents = { .record = crash_select(command, crash_selector(command)), .core = COREFILE_NONE };
	AUTO(output_close) struct output output = { .fd = -1 };
	if (!contents.record || open_core(&contents, command) != 0)
		return EXIT_FAILURE;
	int status = output_open(&output, command->values[OPTION_OUTPUT]);
	if (status != 0)
		return status;

	AUTO(layout_free) struct layout layout = { 0 };
	layout_make(&layout, &command->store, contents.record, &contents.core);
	if (layout.missing > 0)
		log_line(LOG_WARNING, "corecatch: %zu of its binaries were not kept, so the bundle lacks them.",
		         layout.missing);
	if (command->values[OPTION_REDACT])
		redact(contents.record);
	else
		contents.error_report = crash_read_error_report(&command->store, contents.record);

	struct progress_bar bar;
	int r = bundle_write(output.fd, contents.record, contents.error_report, &contents.core, &layout,
	                     progress_bar_start(&bar, "Writing"));
	progress_bar_end(&bar);
	status = output_finish(&output, r, command, contents.name);
	if (status == 0 && isatty(STDERR_FILENO))
		tell_what_it_holds(&contents);
	return status;
}
