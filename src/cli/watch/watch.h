/*
 * Runs a command, and hands over each process of its tree that crashes, as cli/living/living.h describes. There are
 * three processes of ours:
 *
 * - The front (front.c) is the one that the caller has started. It passes signals on, and stops and ends as the command
 *   does, so that a shell takes it for the command.
 * - The watcher (watcher.c) is the command's parent, and the tracer of all its threads. Each of them waits for it at
 *   every fork, signal and exit, so it never stops, and never does slow work.
 * - An answerer lives for one crash.
 *
 * A thread has only one tracer. handover.h gives it up to a debugger or a LeakSanitizer that asks for it.
 */
#pragma once

#include "cli/living/living.h"

#define EXIT_TIMED_OUT 124
#define EXIT_CANNOT_WATCH 125

struct watch_options {
	char **argv;
	uint64_t timeout_usec;
	/* It runs in the answerer, with stderr as its stdout too, and reads the core from the socket. */
	void (*answer)(void *context, const struct living *living, int socket_fd);
	void *context;
};

/* Gives the command's exit status, or dies of the signal that ended it. */
int watch_command(const struct watch_options *options);
