/* MaxHold and MaxStall. A thread keeps the time, so the process is let go even while the capture is stuck. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/base.h"
#include "crash/outcome.h"

/* With this a capture tells its listener that it holds no process any more. Unlike other signals, these are queued. */
#define SIGNAL_RELEASED SIGRTMIN

struct watchdog {
	int fd;             /* closing it lets the process go */
	pid_t listener_pid; /* which is told of that; or 0 */
	uint64_t start_usec, max_hold_usec, max_stall_usec;
	_Atomic uint64_t progress_usec, released_usec;
	_Atomic enum stop expiry;

	pthread_t thread, watched;
	pthread_mutex_t mutex;
	pthread_cond_t changed;
	bool running;
};

/* On expiry it releases the process, and interrupts the calling thread's waits until it is stopped. */
void watchdog_start(struct watchdog *watchdog, int fd, uint64_t start_usec);
void watchdog_set_limits(struct watchdog *watchdog, uint64_t max_hold_usec, uint64_t max_stall_usec);
/* It lets the process go, if that is still held. */
void watchdog_stop(struct watchdog *watchdog);
