/*
 * The kernel hands over only a process that dumps core, and only to the handler in core_pattern. For any other, we play
 * the kernel's part: a holder stops every thread with ptrace, and sends a core like the kernel's into a socket, until
 * the other end is closed. What reads that end is the same capture as in the handler.
 *
 * Nothing is injected, and no signal is sent. The holder never takes a thread's stop with waitpid(). So if it ends, for
 * whatever reason, each thread goes on where it was, and gets any signal that it was about to get.
 */
#pragma once

#include <signal.h>

#include "base/arch.h"
#include "process/process.h"

struct living_thread {
	pid_t tid;
	/* If not, it is stuck in the kernel. It then runs none of its own code while it is held. */
	bool is_stopped;
	uint64_t waited_usec; /* see calls.h */
};

struct living {
	struct process process; /* through the first thread */
	const struct architecture *architecture;
	struct living_thread *threads;
	size_t thread_count;
	siginfo_t signal; /* of which the first thread is dying; its number is 0 for a snapshot */
};

#define LIVING_NONE ((struct living){ .process = PROCESS_NONE })

/*
 * Stops the process, and opens its memory. The calling thread becomes the tracer, if it is not yet. The thread
 * first_tid comes first if it has stopped. The threads stay so until the tracer ends, or takes their stops and resumes
 * them.
 */
int living_stop(struct living *ret, pid_t pid, pid_t first_tid);
/* Why that has failed, as a clause. */
char *living_explain(pid_t pid, int error);
/* Returns once the socket's other end has let the process go. */
int living_send_core(struct living *living, int socket_fd);
/* Does both for a snapshot. First it sends a message with the first thread's ID or -errno, and the process's memory. */
void living_hold(pid_t pid, int socket_fd);
void living_free(struct living *living);

/* Has each timed epoll_wait() of a traced process start anew, with the time that it has left. */
void living_renew_timed_waits(const struct process *process);
