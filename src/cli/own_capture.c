/* The handler's steps and then the daemon's, within one command. */
#include "cli/own_capture.h"

#include <signal.h>

#include "answer/trace.h"
#include "base/io.h"
#include "base/log.h"
#include "base/thread.h"
#include "cli/await.h"
#include "cli/output.h"
#include "cli/select.h"
#include "crash/rules.h"
#include "handler/capture.h"

int own_capture_prepare(const struct command *command)
{
	static const char *const helpers[] = { "corecatch-reader", "corecatch-storer", "corecatch-tracer",
		                               "corecatch-packer" };
	FOREACH(name, helpers) {
		AUTO_FREE char *path = path_of_own_program(*name);
		if (access(path, X_OK) < 0)
			return fail(EXIT_FAILURE, "its helper %s cannot be run: %m. Keep bin and libexec together.",
			            path);
	}

	const char *folder = command->values[OPTION_OUTPUT];
	if (!folder)
		return 0;
	AUTO_FREE char *inside = text_format("%s/.", folder);
	make_parents(AT_FDCWD, inside);
	if (access(inside, W_OK) < 0)
		return fail(EXIT_FAILURE, "no bundle can be written into the folder %s: %m", folder);
	return 0;
}

/* An answer must not fail for the room that a store leaves free. It is soon removed again. */
#define SCRATCH_KEEP_FREE_BYTES (64 * MIB)

/* What the kernel would pass to the handler. */
static struct arguments make_arguments(const struct own_capture *held)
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

struct record *own_capture_take(struct own_capture *capture, struct command *command)
{
	struct settings *settings = &command->config.settings;
	if (!capture->is_stored) {
		if (scratch_make(&capture->scratch) != 0)
			return NULL;
		settings->directory = capture->scratch.path;
		settings->reader_group = NULL;
		if (!command->values[OPTION_FULL])
			settings->keep_free.bytes = MIN(settings->keep_free.bytes, SCRATCH_KEEP_FREE_BYTES);
	}

	signal(SIGXFSZ, SIG_IGN);
	AUTO_FREE char *text = NULL;
	struct arguments arguments = make_arguments(capture);
	struct intake intake;
	intake_open_socket(&intake, TAKE(capture->socket_fd, -1), capture->start_usec);
	int r = capture_crash(&command->config, &arguments, &intake, &capture->reader, &text);
	intake_close(&intake);
	if (r < 0 && r != -EALREADY)
		fail(EXIT_FAILURE, "nothing of PID %d could be kept: %s", capture->pid, text);
	if (r < 0)
		return NULL;

	r = store_open(&command->store, settings, STORE_WRITE);
	if (r >= 0)
		r = record_load(&command->store, text, RECORD_WHOLE, &capture->record);
	if (r < 0) {
		fail(EXIT_FAILURE, "nothing of PID %d could be kept in %s: %s", capture->pid, settings->directory,
		     strerror(-r));
		return NULL;
	}
	command->store.is_scratch = !capture->is_stored;
	trace(command, capture->record);
	return capture->record;
}

char *own_capture_export(const struct own_capture *capture, struct command *command)
{
	const char *folder = command->values[OPTION_OUTPUT];
	const struct record *record = capture->record;
	if (!folder || !crash_has_data(record))
		return NULL;

	/* Two commands may share the folder, and each container may have a process with this very PID. */
	AUTO_FREE char *path = text_format("%s/%s.tar.zst", folder, record->id);
	for (unsigned number = 2; access(path, F_OK) >= 0; number++)
		text_set(&path, "%s/%s-%u.tar.zst", folder, record->id, number);
	if (!crash_core(record))
		command->values[OPTION_STACKS] = "";
	if (export_crash(command, record_copy(record), path) != 0)
		return NULL;
	return TAKE(path, NULL);
}

struct record *own_capture_record_to_show(const struct own_capture *capture, const struct command *command)
{
	struct record *shown = crash_with_paths(&command->store, capture->record);
	if (!capture->is_stored)
		text_replace(&shown->core, NULL);
	return shown;
}

void own_capture_close(struct own_capture *capture)
{
	fd_close(&capture->socket_fd);
	record_free(&capture->record);
	reader_close(&capture->reader);
	scratch_remove(&capture->scratch);
}
