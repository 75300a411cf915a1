/*
 * The system call in which a traced thread has stopped. Most calls go on after a stop as if there had been none, but a
 * few fail with EINTR. They are made again here, on x86-64. Elsewhere the result has overwritten an argument.
 */
#pragma once

#include "base/base.h"

/* How long the thread has slept in an epoll_wait() with a time limit, or UNKNOWN if it is in none. Ask before the stop.
 */
uint64_t call_time_in_epoll(pid_t tid);
/* A call with a time limit is made again only if it is such an epoll_wait(), and waited_usec is known. */
void call_hide_stop(pid_t tid, uint64_t waited_usec);
/* At a stop by a seccomp filter: the call is not made, and gives this result. */
void call_skip(pid_t tid, long result);
