/*
 * Runs a command, and hands over each process of its tree that crashes, as cli/living/living.h describes. These
 * processes are ours:
 *
 * - The front (front.c) is the one that the caller has started. It passes signals on, and stops and ends as the command
 *   does, so that a shell takes it for the command.
 * - The watcher (watcher.c) is the command's parent, and the tracer of all its threads. Each of them waits for it at
 *   every fork, signal and exit, so it never stops, and never does slow work.
 * - An answerer (answers.h) lives for one crash, or for the snapshots of a command that hangs.
 *
 * The command is to end as it would without us. A thread has only one tracer, so handover.h gives it up to a debugger
 * or a LeakSanitizer that asks for it. unseen.h makes up for the other ways in which a tracer changes a program.
 */
#pragma once

#include <signal.h>

#include "cli/watch/answers.h"
#include "cli/watch/stop_order.h"

#define EXIT_TIMED_OUT 124
#define EXIT_CANNOT_WATCH 125
/* The front takes this name before it dies as its command has, so that an outer "run" sees no second crash. */
#define DYING_FRONT_NAME "corecatch-dying"

typedef void crash_answerer(const struct answers *answers, const struct living *living, int socket_fd, size_t number);

/* Gives the command's exit status, or dies of the signal that ended it. */
int watch_command(struct command *command, crash_answerer *answer);

/* What the command inherits, although we have changed it for ourselves. */
struct inheritance {
	sigset_t blocked;
	struct sigaction on_child;
};

/* From the front to the watcher, which answers once, with the command's wait status. */
struct passed_signal {
	int number;
	pid_t sender;
};

/* All signals are blocked. */
void watcher_run(struct command *command, crash_answerer *answer, const struct inheritance *inheritance, int front_fd,
                 struct stop_order *stop_order);

/* A pipe's other end must see when the command closes it. So this closes all but stderr and two more descriptors. */
void leave_files_to_command(int kept_fd, int other_kept_fd);
