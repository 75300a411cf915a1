/* The handler's steps and then the daemon's, within one command. */
#include "cli/own_capture.h"

#include <signal.h>

#include "answer/trace.h"
#include "base/io.h"
#include "base/log.h"
#include "base/thread.h"
#include "cli/await.h"
#include "cli/cache.h"
#include "cli/describe.h"
#include "cli/output.h"
#include "crash/rules.h"
#include "handler/capture.h"

int ordered_check_output(const struct command *command)
{
	const char *folder = command->values[OPTION_OUTPUT];
	if (!folder)
		return 0;
	AUTO_FREE char *inside = text_format("%s/.", folder);
	make_parents(AT_FDCWD, inside);
	if (access(inside, W_OK) < 0)
		return fail(EXIT_FAILURE, "no bundle can be written into the folder %s: %m", folder);
	return 0;
}

/* What the kernel would pass to the handler. */
static struct arguments make_arguments(const struct held_process *held)
{
	struct arguments arguments = arguments_parse((char *[]){ NULL });
	arguments.order = &held->order;
	arguments.pid = held->pid;
	arguments.tid = held->tid;
	if (held->signal_number != 0)
		arguments.signal = held->signal_number;

	/* The files of a process that is not dumpable belong to root. */
	AUTO_FREE char *path = text_format("/proc/%d/status", held->tid), *status = NULL;
	struct stat file;
	read_text_at(AT_FDCWD, path, MIB, &status);
	arguments.uid = text_field_number(status, "Uid:");
	arguments.gid = text_field_number(status, "Gid:");
	arguments.dumpable = stat(path, &file) >= 0 && file.st_uid == arguments.uid;
	return arguments;
}

/* Gives the ID, or why there is none. */
static int capture(const struct config *config, const struct held_process *held, struct reader *reader, char **ret_text)
{
	struct arguments arguments = make_arguments(held);
	AUTO(intake_close) struct intake intake;
	intake_open_socket(&intake, held->socket_fd, held->start_usec);
	return capture_crash(config, &arguments, &intake, reader, ret_text);
}

/* If the daemon is at it already, that saves the answer, and ours is only shown. */
static void trace(struct command *command, struct record *record)
{
	AUTO(lock_release) struct lock busy = { 0 };
	if (!crash_can_be_traced(record) || lock_take(&busy, &command->store, LOCK_BUSY, record->id, 0) < 0) {
		complete_answer(command, record);
		return;
	}

	struct settings settings = rule_settings(&command->config, record);
	AUTO_FREE char *failure = trace_stored_crash(&command->store, record, &settings, &(bool){ false });
	trace_save(&command->store, record);
	if (failure)
		log_line(LOG_WARNING, "corecatch: %s could not be traced: %s", record->id, failure);
}

static int write_bundle(struct command *command, const struct record *record)
{
	/* Two commands may share the folder, and each container may have a process with this very PID. */
	const char *folder = command->values[OPTION_OUTPUT];
	AUTO_FREE char *path = text_format("%s/%s.tar.zst", folder, record->id);
	for (unsigned number = 2; access(path, F_OK) >= 0; number++)
		text_set(&path, "%s/%s-%u.tar.zst", folder, record->id, number);
	if (!crash_core(record))
		command->values[OPTION_STACKS] = "";

	int status = export_crash(command, record_copy(record), path);
	if (status == 0)
		log_line(LOG_NOTICE, "corecatch: its bundle is %s", path);
	return status;
}

int ordered_answer(struct command *command, const struct held_process *held, struct reader *reader, bool is_stored)
{
	struct settings *settings = &command->config.settings;
	AUTO(scratch_remove) struct scratch scratch = SCRATCH_NONE;
	if (!is_stored) {
		if (scratch_make(&scratch) != 0)
			return EXIT_FAILURE;
		settings->directory = scratch.path;
		settings->reader_group = NULL;
	}

	signal(SIGXFSZ, SIG_IGN);
	AUTO_FREE char *id = NULL;
	if (capture(&command->config, held, reader, &id) < 0)
		return fail(EXIT_FAILURE, "nothing of PID %d could be kept: %s", held->pid, id);

	AUTO_RECORD struct record *record = NULL;
	int r = store_open(&command->store, settings, STORE_WRITE);
	if (r >= 0)
		r = record_load(&command->store, id, RECORD_WHOLE, &record);
	if (r < 0)
		return fail(EXIT_FAILURE, "nothing of PID %d could be kept in %s: %s", held->pid, settings->directory,
		            strerror(-r));

	command->store.is_scratch = !is_stored;
	trace(command, record);
	bool is_as_ordered = record->outcome == (held->order.keep == KEEP_FULL ? OUTCOME_COMPLETE : OUTCOME_STACKS);
	info_print_answer(&command->store, record, is_as_ordered);
	fflush(stdout);
	if (command->values[OPTION_OUTPUT] && crash_has_data(record) && write_bundle(command, record) != 0)
		return EXIT_FAILURE;
	if (!is_as_ordered || !record->trace)
		return EXIT_FAILURE;
	return 0;
}
