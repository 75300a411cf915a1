/*
 * One answer for several living processes. Each is captured and traced by a worker of its own, a few at a time. Their
 * records together give the cause, and processes with the same stacks are shown once.
 */
#pragma once

#include "cli/command.h"
#include "cli/living/waits.h"

struct hang_inquiry {
	struct command *command;
	struct snapshots snapshots; /* as waits_read() gives them. They are replaced by the traced ones. */
	bool is_stored;
	/* On which the processes' tracer takes a PID with a socket for living_hold(), or -1 if they have no tracer. */
	int tracer_fd;

	/* What comes of it. */
	char *cause, *location, *bundle;
};

/* Prints the answer. Gives an exit status. */
int hangs_answer(struct hang_inquiry *inquiry);
void hang_inquiry_free(struct hang_inquiry *inquiry);
