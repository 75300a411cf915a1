/*
 * corecatch-handler --listen: serves the kernel's coredump socket.
 *
 * It forks for each crash, up to SocketCaptures at once. systemd holds the socket, so crashes wait there while it
 * restarts. One that cannot accept a crash for 5 s changes the pattern back to the pipe. Only the kernel sets the size
 * of the socket's buffer, and splicing from it is slower than copying, since the two sides then take turns. So "copy"
 * takes the place of "splice".
 */
#pragma once

#include "handler/arguments.h"

/* Runs until SIGTERM. It has logged a failure. */
int listener_run(const struct arguments *arguments);
