/* What "snapshot" and "run" share: the capture of a process that we hold ourselves, its answer and its bundle. */
#pragma once

#include "boundary/reader.h"
#include "cli/command.h"
#include "handler/arguments.h"

struct held_process {
	pid_t pid, tid;
	int signal_number; /* 0 for a snapshot */
	int socket_fd;     /* on which its core comes */
	uint64_t start_usec;
	struct order order;
};

/* Makes the folder of --output, if that is given. Gives an exit status. */
int ordered_check_output(const struct command *command);
/* Unless it is to be stored, it goes into a folder that is removed afterwards. Gives an exit status. */
int ordered_answer(struct command *command, const struct held_process *held, struct reader *reader, bool is_stored);
