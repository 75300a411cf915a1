/*
 * Gives a thread up to another tracer inside the command, such as gdb, strace or LeakSanitizer. A seccomp filter on the
 * command holds each ptrace() that attaches or detaches until the watcher has seen it. It denies nothing.
 */
#pragma once

#include <sys/ptrace.h>

#include "base/base.h"

#define TRACE_OPTIONS                                                                                               \
	(PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT | \
	 PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD)

/* The filter also stops a thread that asks seccomp for what the kernel would refuse because of that very filter. */
enum seccomp_wish {
	WISH_LISTENER = 0xcc01,
	WISH_STRICT_MODE
};

struct handover {
	int listener_fd; /* -1 without a filter */
	struct loan *loans;
	size_t loan_count;
};

/* For the command, before its exec. Gives the descriptor on which the calls arrive. */
int handover_install_filter(void);
/* Once the listener can be read. */
void handover_take_call(struct handover *handover);
/* For each stop and each end of a thread. True if it was waited for, and is now detached with this signal. */
bool handover_let_go(struct handover *handover, pid_t tid, int signal_number);
/* Traces again what the other tracer has detached from. Gives the monotonic time of the next try, or UNLIMITED. */
uint64_t handover_take_back(struct handover *handover);
/* A filter without a listener fails its calls. So if any process outlives the command, one of ours stays with it. */
void handover_leave(struct handover *handover);
/* A process can have only one listener, so ours has to go if it wants its own. */
void handover_give_up(struct handover *handover, pid_t tid);
