/* What "snapshot" and "run" share: the capture of a process that we hold ourselves, its answer and its bundle. */
#pragma once

#include "boundary/reader.h"
#include "cli/cache.h"
#include "cli/command.h"
#include "handler/arguments.h"

struct own_capture {
	pid_t pid, tid;
	int signal_number; /* 0 for a snapshot */
	int socket_fd;     /* on which its core comes */
	uint64_t start_usec;
	struct order order;
	bool is_stored; /* if not, it goes into a folder that is removed afterwards */

	struct reader reader;
	struct scratch scratch;
	struct record *record;
};

#define OWN_CAPTURE_NEW ((struct own_capture){ .socket_fd = -1, .reader = READER_NEW, .scratch = SCRATCH_NONE })

/* Checks that our other programs are there, and makes the folder of --output. Gives an exit status. */
int own_capture_prepare(const struct command *command);
/* Gives the traced record, which the capture owns. NULL after a message, or if the order has seen such a crash. */
struct record *own_capture_take(struct own_capture *capture, struct command *command);
/* Writes its bundle, if --output asks for one, and gives the path. NULL after a message, or if none is wanted. */
char *own_capture_export(const struct own_capture *capture, struct command *command);
/* A copy that names its files by their paths, and no core that is about to be removed. */
struct record *own_capture_record_to_show(const struct own_capture *capture, const struct command *command);
void own_capture_close(struct own_capture *capture);
