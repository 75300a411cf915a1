/* The filter, and the loans of threads. */
#include "cli/watch/handover.h"

#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "cli/watch/tree.h"
#include "process/process.h"

/* The other tracer's detach is seen before it is made, so the thread is free only a moment later. */
#define TAKE_BACK_EVERY_USEC MSEC
#define TAKE_BACK_PATIENCE_USEC SEC

enum loan_state {
	LOAN_WANTED, /* the call waits until the thread has stopped, since only then can it be detached */
	LOAN_GIVEN,
	LOAN_RETURNING
};

struct loan {
	pid_t tid;
	enum loan_state state;
	uint64_t call_id, deadline_usec;
};

int handover_install_filter(void)
{
	static const int requests[] = { PTRACE_TRACEME, PTRACE_ATTACH, PTRACE_SEIZE, PTRACE_DETACH };

	scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_ALLOW));
	seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW);
	seccomp_attr_set(filter, SCMP_FLTATR_CTL_SSB, true); /* or an older kernel slows the command down */
	FOREACH(request, requests)
		seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(ptrace), 1, SCMP_A0(SCMP_CMP_EQ, *request));
	seccomp_rule_add(
		filter, SCMP_ACT_TRACE(WISH_LISTENER), SCMP_SYS(seccomp), 3,
		SCMP_A0(SCMP_CMP_EQ, SECCOMP_SET_MODE_FILTER),
		SCMP_A1(SCMP_CMP_MASKED_EQ, SECCOMP_FILTER_FLAG_NEW_LISTENER, SECCOMP_FILTER_FLAG_NEW_LISTENER),
		SCMP_A2(SCMP_CMP_NE, 0));
	seccomp_rule_add(filter, SCMP_ACT_TRACE(WISH_STRICT_MODE), SCMP_SYS(seccomp), 2,
	                 SCMP_A0(SCMP_CMP_EQ, SECCOMP_SET_MODE_STRICT), SCMP_A1(SCMP_CMP_EQ, 0));
	seccomp_rule_add(filter, SCMP_ACT_TRACE(WISH_STRICT_MODE), SCMP_SYS(prctl), 2,
	                 SCMP_A0(SCMP_CMP_EQ, PR_SET_SECCOMP), SCMP_A1(SCMP_CMP_EQ, SECCOMP_MODE_STRICT));

	/* Without CAP_SYS_ADMIN it takes no_new_privs. A tracer keeps a set-id program from its rights anyway. */
	seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, false);
	int r = seccomp_load(filter);
	if (r < 0) {
		seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, true);
		r = seccomp_load(filter);
	}
	if (r >= 0)
		r = seccomp_notify_fd(filter);
	seccomp_release(filter);
	return r;
}

/* The caller may have been interrupted meanwhile, and then calls again. */
static void let_call_through(const struct handover *handover, uint64_t call_id)
{
	struct seccomp_notif_resp response = { .id = call_id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };
	ioctl(handover->listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

static char *read_namespace(const char *pid)
{
	AUTO_FREE char *path = text_format("/proc/%s/ns/pid", pid);
	return read_link_at(AT_FDCWD, path);
}

/* The caller may be in a PID namespace of its own. 0 if there is no such thread. */
static pid_t find_thread(pid_t caller, pid_t inner_tid)
{
	AUTO_FREE char *name = text_format("%d", caller), *namespace = read_namespace(name),
		       *own_namespace = read_namespace("self");
	if (!namespace || streq(namespace, own_namespace))
		return inner_tid;

	AUTO_DIR DIR *processes = dir_open(AT_FDCWD, "/proc");
	for (const char *pid; (pid = dir_next(processes));) {
		AUTO_FREE char *its_namespace = read_namespace(pid), *path = text_format("/proc/%s/task", pid);
		AUTO_DIR DIR *threads = streq(its_namespace, namespace) ? dir_open(AT_FDCWD, path) : NULL;
		for (const char *tid; (tid = dir_next(threads));) {
			AUTO_FREE char *status = status_read(strtol(tid, NULL, 10));
			if (status_innermost_id(status, "NSpid:") == (uint64_t)inner_tid)
				return strtol(tid, NULL, 10);
		}
	}
	return 0;
}

static struct loan *find_loan(const struct handover *handover, pid_t tid)
{
	FOREACH_N(loan, handover->loans, handover->loan_count)
		if (loan->tid == tid)
			return loan;
	return NULL;
}

void handover_take_call(struct handover *handover)
{
	struct seccomp_notif call = { 0 };
	if (ioctl(handover->listener_fd, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
		return;
	uint64_t request = call.data.args[0];
	pid_t tid = call.pid;
	if (request != PTRACE_TRACEME)
		tid = find_thread(call.pid, call.data.args[1]);

	struct loan *loan = find_loan(handover, tid);
	if (request != PTRACE_DETACH && ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) >= 0) {
		if (!loan)
			loan = APPEND(handover->loans, handover->loan_count);
		else if (loan->state == LOAN_WANTED)
			let_call_through(handover, loan->call_id);
		*loan = (struct loan){ .tid = tid, .state = LOAN_WANTED, .call_id = call.id };
		return;
	}

	if (loan && loan->state != LOAN_WANTED) {
		loan->state = request == PTRACE_DETACH ? LOAN_RETURNING : LOAN_GIVEN;
		loan->deadline_usec = clock_deadline(TAKE_BACK_PATIENCE_USEC);
	}
	let_call_through(handover, call.id);
}

bool handover_let_go(struct handover *handover, pid_t tid, int signal_number)
{
	struct loan *loan = find_loan(handover, tid);
	if (!loan || loan->state != LOAN_WANTED)
		return false;
	ptrace(PTRACE_DETACH, tid, NULL, (long)signal_number);
	loan->state = LOAN_GIVEN;
	let_call_through(handover, loan->call_id);
	return true;
}

uint64_t handover_take_back(struct handover *handover)
{
	uint64_t next_usec = UNLIMITED;
	for (size_t i = handover->loan_count; i-- > 0;) {
		struct loan *loan = &handover->loans[i];
		if (loan->state != LOAN_RETURNING)
			continue;
		if (ptrace(PTRACE_SEIZE, loan->tid, NULL, (long)TRACE_OPTIONS) < 0 && errno == EPERM &&
		    clock_monotonic() < loan->deadline_usec)
			next_usec = clock_deadline(TAKE_BACK_EVERY_USEC);
		else
			*loan = handover->loans[--handover->loan_count];
	}
	return next_usec;
}

/* False once no process has the filter. */
static bool await_call(const struct handover *handover, int timeout_msec)
{
	struct pollfd listener = { .fd = handover->listener_fd, .events = POLLIN };
	return poll(&listener, 1, timeout_msec) >= 0 && !(listener.revents & ~POLLIN);
}

void handover_leave(struct handover *handover)
{
	FOREACH_N(loan, handover->loans, handover->loan_count)
		if (loan->state == LOAN_WANTED)
			let_call_through(handover, loan->call_id);
	free(TAKE(handover->loans, NULL));
	handover->loan_count = 0;
	if (handover->listener_fd < 0 || !await_call(handover, 0) || fork() != 0)
		return;

	/* It keeps nothing of the caller's in use. */
	dup2(handover->listener_fd, STDIN_FILENO);
	handover->listener_fd = STDIN_FILENO;
	closefrom(STDOUT_FILENO);
	setsid();
	if (chdir("/") < 0)
		_exit(EXIT_FAILURE);
	while (await_call(handover, -1))
		handover_take_call(handover);
	_exit(EXIT_SUCCESS);
}

void handover_give_up(struct handover *handover, pid_t tid)
{
	if (handover->listener_fd >= 0)
		log_line(LOG_WARNING,
		         "corecatch: PID %d takes the one seccomp listener. From now on, no debugger or LeakSanitizer "
		         "can attach within this command.",
		         tid);
	fd_close(&handover->listener_fd);
}
