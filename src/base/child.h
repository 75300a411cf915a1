/* Running other programs. No shell is ever involved. */
#pragma once

#include "base/base.h"

struct child_options {
	char *const *argv;   /* argv[0] is looked up in PATH */
	int fds[3];          /* its stdin, stdout and stderr; -1 for /dev/null */
	const int *keep_fds; /* passed on under their own numbers */
	size_t keep_count;
	char *const *environment; /* added to ours; ends with NULL */
	const char *user;         /* another than ours gets only PATH of our environment */
};

/* The child leads a process group of its own, and dies with its parent. Gives the PID or -errno. */
pid_t child_start(const struct child_options *options);
/* Gives the wait status. At the deadline, a monotonic time, it ends the group and gives -ETIMEDOUT. */
int child_wait(pid_t pid, uint64_t deadline_usec);
int child_run(const struct child_options *options, uint64_t timeout_usec);
/* The same, with its stdout and stderr read away as they come. Gives the last kilobyte of them. */
int child_run_logged(struct child_options options, uint64_t timeout_usec, char **ret_tail);
/* For a child that limits its own CPU time: only its sleep counts, so a busy machine cannot time it out. */
int child_run_with_sleep_limit(const struct child_options *options, uint64_t sleep_usec);
/* Whether it is running or waits for a CPU. */
bool child_is_runnable(pid_t pid);
/* "exited with status 3" and the like, for any result of the functions above. */
char *child_describe(int result);

/* A file in memory, positioned at its start, to serve as a child's input or output. */
int child_buffer(const char *text);
char *child_buffer_text(int fd, size_t max_bytes) __attribute__((returns_nonnull));
