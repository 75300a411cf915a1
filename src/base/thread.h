/* Threads, and the signal that interrupts a thread's wait. */
#pragma once

#include <pthread.h>

#include "base/base.h"

/* The thread takes no signals. */
int thread_start(pthread_t *ret, void *(*function)(void *), void *argument);
/* Runs function on up to count threads, the caller's among them, and waits for all. */
void threads_run(unsigned count, void *(*function)(void *), void *argument);
/* Runs function on a thread that gets only the CPU and disk time that nobody else wants, and waits for it. */
void thread_run_idle(void *(*function)(void *), void *argument);
/* The CPUs that this process may use, up to limit. */
unsigned threads_available(unsigned limit);
/* From now on the signal makes a thread's wait fail with EINTR, and does nothing else. */
void signal_only_interrupts(int signal_number);
