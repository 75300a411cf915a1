/* corecatch export and corecatch dump. */
#include "answer/bundle/bundle.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/await.h"
#include "cli/output.h"
#include "cli/select.h"
#include "cli/terminal.h"
#include "store/corefile/view.h"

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
	if (redacts)
		command->values[OPTION_STACKS] = "";
	if (crash_open(command, contents->record, true, &contents->core, &contents->name) != 0)
		return EXIT_FAILURE;

	contents->has_heap = streq(contents->name, crash_core(contents->record)) && !command->values[OPTION_STACKS];
	if (contents->has_heap)
		return 0;
	AUTO(corefile_close) struct corefile stored = TAKE(contents->core, COREFILE_NONE);
	int r = stacks_of_file(&stored, redacts ? STACKS_REDACTED : STACKS_TO_EXPORT, &contents->core);
	if (r < 0)
		return crash_fail(command, contents->name, r);
	return 0;
}

/* The bundle's record names those that the bundle has, for an import. */
static void list_debug_files(struct record *record, const struct layout *layout)
{
	AUTO_RECORD struct record *blank = record_new(0);
	SWAP(record->debug_files, blank->debug_files);
	FOREACH_N(path, layout->debug_files.items, layout->debug_files.count)
		record_add_debug_file(record, *path);
}

static void tell_what_it_holds(const struct contents *contents)
{
	const struct record *record = contents->record;
	AUTO_FREE char *text = text_copy("the threads' stacks and what they point to, which may include secrets");
	if (record->redacted)
		text_set(&text, "the threads' backtraces, and none of the process's data");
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
	log_line(LOG_NOTICE,
	         "The bundle holds %s; the names of its host and files; and its binaries, with their debug files.",
	         text);
	if (!record->redacted)
		log_line(LOG_NOTICE, "--redact leaves out all of the process's data, and keeps the backtraces.");
}

int export_crash(struct command *command, struct record *record, const char *path)
{
	AUTO(contents_free) struct contents contents = { .record = record, .core = COREFILE_NONE };
	AUTO(output_close) struct output output = OUTPUT_NONE;
	if (!contents.record || open_core(&contents, command) != 0)
		return EXIT_FAILURE;
	int status = output_open(&output, path);
	if (status != 0)
		return status;
	complete_answer(command, contents.record);

	AUTO(layout_free) struct layout layout = { 0 };
	int r = layout_make(&layout, &command->store, contents.record, &contents.core, &command->config.settings,
	                    LAYOUT_FOR_BUNDLE);
	if (r < 0)
		return crash_fail(command, contents.name, r);
	list_debug_files(contents.record, &layout);
	if (layout.missing > 0)
		log_line(LOG_WARNING, "corecatch: %zu of its binaries were not kept, so the bundle lacks them.",
		         layout.missing);
	if (command->values[OPTION_REDACT])
		record_redact(contents.record);
	else
		contents.error_report = crash_read_error_report(&command->store, contents.record);

	struct progress_bar bar;
	r = bundle_write(output.fd, contents.record, contents.error_report, &contents.core, &layout,
	                 progress_bar_start(&bar, "Writing"));
	progress_bar_end(&bar);
	status = output_finish(&output, r, command, contents.name);
	if (status == 0 && isatty(STDERR_FILENO))
		tell_what_it_holds(&contents);
	return status;
}

int verb_export(struct command *command)
{
	return export_crash(command, crash_select_for_core(command), command->values[OPTION_OUTPUT]);
}

/* corecatch dump: the plain core. */

static bool is_empty_file(int fd)
{
	struct stat st;
	return fstat(fd, &st) >= 0 && S_ISREG(st.st_mode) && st.st_size == 0 && lseek(fd, 0, SEEK_CUR) == 0 &&
	       !(fcntl(fd, F_GETFL) & O_APPEND);
}

static int write_core(struct corefile *core, int fd, struct progress progress)
{
	if (!is_empty_file(fd))
		return corefile_extract(core, fd, false, progress);

	/* Of its full size but with pieces missing, it would pass for the core. */
	int r = corefile_extract(core, fd, true, progress);
	if (r < 0)
		file_resize(fd, 0);
	lseek(fd, 0, SEEK_END);
	return r;
}

int verb_dump(struct command *command)
{
	AUTO_RECORD struct record *record = crash_select_for_core(command);
	AUTO(corefile_close) struct corefile core = COREFILE_NONE;
	AUTO(output_close) struct output output = OUTPUT_NONE;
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
