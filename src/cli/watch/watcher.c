/* The command's parent and tracer. */
#include "cli/watch/watcher.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "boundary/message.h"
#include "cli/living/calls.h"
#include "cli/watch/handover.h"
#include "cli/watch/tree.h"
#include "cli/watch/unseen.h"

#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127
/* After so many stops it looks at its other work. */
#define STOPS_AT_ONCE 64
/* Between the SIGTERM of a timeout and its SIGKILL. */
#define GRACE_USEC (10 * SEC)
#define LOOK_EVERY_USEC (10 * MSEC)
#define KILL_PATIENCE_USEC (5 * SEC)
#define SENT_BY_SECCOMP 1 /* the kernel's SYS_SECCOMP */

struct watcher {
	struct command *options;
	crash_answerer *answer;
	pid_t front, command, answerer,
		inspector; /* each is 0 once it has ended. The last is the answerer of a hang. */
	int front_fd, children_fd, inspector_fd;
	int status; /* of the command */
	bool is_watching, was_inspected, has_timed_out;
	uint64_t deadline_usec; /* of the timeout, and then of the grace */
	struct stop_order *stop_order;
	struct handover handover;
	struct answers answers;
	struct blame blame;
	struct pids answered;   /* they are dying, and their other threads may yet fault too */
	struct pids terminated; /* they get their SIGTERM after the snapshots */
	struct pids strict;     /* in seccomp's strict mode */
};

/* It waits until it is traced, and says so if it cannot be. */
static _Noreturn void become_command(char **argv, const struct inheritance *inheritance, int watcher_fd)
{
	bool is_watched = false;
	if (read(watcher_fd, &is_watched, sizeof(is_watched)) != sizeof(is_watched))
		_exit(EXIT_CANNOT_WATCH);
	int listener_fd = is_watched ? handover_install_filter() : -1;
	message_send((struct channel){ .fd = watcher_fd }, (struct message_header){ 0 }, NULL, 0, &listener_fd,
	             listener_fd >= 0);

	sigaction(SIGCHLD, &inheritance->on_child, NULL);
	sigprocmask(SIG_SETMASK, &inheritance->blocked, NULL);
	execvp(*argv, argv);
	int error = log_failure(last_error(), "corecatch: %s cannot be run", *argv);
	_exit(error == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE);
}

static int start_command(struct watcher *watcher, const struct inheritance *inheritance)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return last_error();
	watcher->command = fork();
	if (watcher->command < 0)
		return last_error();
	if (watcher->command == 0)
		become_command(watcher->options->passed_on, inheritance, ends[1]);
	leave_files_to_command(watcher->front_fd, ends[0]);

	AUTO_CLOSE int fd = ends[0];
	/* Until its exec, the filter of an outer "run" must not stop it, since we are waiting for its message. */
	watcher->is_watching = ptrace(PTRACE_SEIZE, watcher->command, NULL, (long)PTRACE_O_TRACEEXEC) >= 0;
	if (!watcher->is_watching) {
		AUTO_FREE char *why = living_explain(watcher->command, last_error());
		log_line(LOG_WARNING, "corecatch: the command runs, but its crashes get no answer: %s.", why);
	}
	AUTO(message_free) struct message message = MESSAGE_NONE;
	write_all(fd, &watcher->is_watching, sizeof(watcher->is_watching));
	message_receive((struct channel){ .fd = fd }, 0, true, &message);
	watcher->handover.listener_fd = TAKE(message.fds[0], -1);
	return 0;
}

/* Gives 0 in the answerer. Each side gets its end of a socket. */
static pid_t fork_answerer(struct watcher *watcher, int *ret_fd)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return last_error();
	pid_t pid = fork();
	if (pid < 0)
		pid = last_error();
	if (pid == 0)
		fd_close(&watcher->handover.listener_fd);
	*ret_fd = ends[pid == 0];
	close(ends[pid != 0]);
	return pid;
}

/* Returns once the process is no longer needed. The answer goes on beside the command. */
static void start_answer(struct watcher *watcher, pid_t pid, pid_t tid, const siginfo_t *signal)
{
	AUTO(living_free) struct living living = LIVING_NONE;
	AUTO_CLOSE int fd = -1;
	size_t number = blame_add_crash(&watcher->blame, pid);
	int r = living_stop(&living, pid, tid);
	living.signal = *signal;
	if (watcher->answerer != 0)
		waitpid(TAKE(watcher->answerer, 0), NULL, 0);
	if (r >= 0)
		r = fork_answerer(watcher, &fd);
	if (r < 0) {
		AUTO_FREE char *why = living_explain(pid, r);
		log_line(LOG_WARNING, "corecatch: PID %d gets no answer: %s.", pid, why);
		return;
	}
	if (r == 0) {
		watcher->answer(&watcher->answers, &living, fd, number);
		_exit(fflush(stdout));
	}
	watcher->answerer = r;
	living_send_core(&living, fd);
}

/* Only a process's ancestor may be allowed to look at it and to hold it, so the inspector has us do that. */
static void start_inspection(struct watcher *watcher)
{
	watcher->was_inspected = true;
	AUTO(pids_free) struct pids tree = tree_list(watcher->command);
	AUTO(snapshots_free) struct snapshots snapshots = waits_read(tree.items, tree.count);
	pid_t pid = fork_answerer(watcher, &watcher->inspector_fd);
	if (pid == 0) {
		answers_add_hang(&watcher->answers, snapshots, watcher->inspector_fd);
		_exit(fflush(stdout));
	}
	watcher->inspector = MAX(pid, 0);
}

static void serve_inspector(struct watcher *watcher)
{
	AUTO(message_free) struct message request = MESSAGE_NONE;
	if (message_receive((struct channel){ .fd = watcher->inspector_fd }, 0, true, &request) >= 0)
		living_hold(request.header.numbers[0], request.fds[0]);
	else
		fd_close(&watcher->inspector_fd);
}

static void cancel(struct watcher *watcher)
{
	if (watcher->was_inspected || !watcher->is_watching || watcher->command == 0)
		return;
	log_line(LOG_ERR, "corecatch: the command is cancelled by SIGTERM. Each of its processes is shown first.");
	start_inspection(watcher);
}

static bool is_from_outside(pid_t sender)
{
	AUTO_FREE char *status = status_read(sender);
	return text_field_number(status, "TracerPid:") != (uint64_t)getpid();
}

/* Whether the whole process group has got a SIGTERM from outside, since we have one too. */
static bool is_cancelled(pid_t tid)
{
	siginfo_t signal = { 0 };
	ptrace(PTRACE_GETSIGINFO, tid, NULL, &signal);
	sigset_t pending;
	setpgid(0, getpgrp()); /* it changes nothing, but waits until the sender has reached every member */
	return is_from_outside(signal.si_pid) && sigpending(&pending) >= 0 && sigismember(&pending, SIGTERM);
}

static bool dumps_core(int number)
{
	return number == SIGSEGV || number == SIGABRT || number == SIGBUS || number == SIGILL || number == SIGFPE ||
	       number == SIGTRAP || number == SIGSYS || number == SIGQUIT || number == SIGXCPU || number == SIGXFSZ;
}

/* False if its crash has been answered already. */
static bool note_crash(struct watcher *watcher, const char *status)
{
	uint64_t pid = text_field_number(status, "Tgid:");
	if (pid == UNKNOWN || pids_has(&watcher->answered, pid))
		return false;
	*APPEND(watcher->answered.items, watcher->answered.count) = pid;
	return !text_after(text_field(status, "Name:"), DYING_FRONT_NAME "\n");
}

/* Gives the signal that the thread is to get, or -1 if it is not to be resumed now. */
static int check_signal(struct watcher *watcher, pid_t tid, int number)
{
	if (number == SIGTERM && !watcher->was_inspected && is_cancelled(tid))
		cancel(watcher);
	if (number == SIGTERM && watcher->inspector != 0) {
		*APPEND(watcher->terminated.items, watcher->terminated.count) = tid;
		return -1;
	}
	if (!dumps_core(number))
		return number;

	AUTO_FREE char *status = status_read(tid);
	siginfo_t signal;
	if (status_has_signal(status, "SigCgt:", number) || status_has_signal(status, "SigIgn:", number) ||
	    ptrace(PTRACE_GETSIGINFO, tid, NULL, &signal) < 0)
		return number;
	if (number == SIGTRAP && unseen_is_break_into_debugger(tid))
		return 0;

	/* The first process of a PID namespace dies only of a fault, and only if it is not traced. abort() ends in one.
	 */
	bool is_first = status_innermost_id(status, "NStgid:") == 1;
	if (is_first && signal.si_code <= 0 && (number != SIGABRT || signal.si_pid != 1))
		return number;
	/* A wrapper such as timeout or unshare dies of its child's signal, to pass that on. */
	pid_t pid = text_field_number(status, "Tgid:");
	bool passes_on = signal.si_code == SI_USER &&
	                 (uint64_t)signal.si_pid == status_innermost_id(status, "NStgid:") &&
	                 blame_has_ancestor(&watcher->blame, pid);
	if (note_crash(watcher, status) && !passes_on)
		start_answer(watcher, pid, tid, &signal);
	if (is_first && ptrace(PTRACE_DETACH, tid, NULL, (long)number) >= 0)
		return -1;
	return number;
}

static void grant_seccomp_wish(struct watcher *watcher, pid_t tid)
{
	unsigned long wish = 0;
	ptrace(PTRACE_GETEVENTMSG, tid, NULL, &wish);
	if (wish == WISH_LISTENER)
		handover_give_up(&watcher->handover, tid);
	else if (wish == WISH_STRICT_MODE)
		*APPEND(watcher->strict.items, watcher->strict.count) = tid;
	/* Any other is from a filter of the program's own, whose call fails where there is no tracer. */
	if (wish != WISH_LISTENER)
		call_skip(tid, wish == WISH_STRICT_MODE ? 0 : -ENOSYS);
}

/* The kernel hides a few signals from a tracer, above all that with which a seccomp filter kills. */
static void check_exit(struct watcher *watcher, pid_t tid)
{
	unsigned long exit_status = 0;
	ptrace(PTRACE_GETEVENTMSG, tid, NULL, &exit_status);
	if (!WIFSIGNALED(exit_status) || !dumps_core(WTERMSIG(exit_status)))
		return;
	AUTO_FREE char *status = status_read(tid);
	uint64_t pid = text_field_number(status, "Tgid:");
	if (!note_crash(watcher, status))
		return;

	AUTO_CLOSE int proc_fd = open_at(AT_FDCWD, "/proc", O_PATH | O_DIRECTORY, 0);
	pid_t dumping_tid = process_find_dumping_thread(proc_fd, pid);
	if (dumping_tid > 0)
		tid = dumping_tid;
	AUTO_FREE char *path = text_format("%d/syscall", tid), *call = read_line_at(proc_fd, path);
	siginfo_t signal = { .si_signo = WTERMSIG(exit_status), .si_code = SI_KERNEL };
	if (signal.si_signo == SIGSYS && call && *call >= '0' && *call <= '9') {
		signal.si_code = SENT_BY_SECCOMP;
		signal.si_syscall = strtol(call, NULL, 10);
	}
	start_answer(watcher, pid, tid, &signal);
}

/* signal_number is the one that has stopped the command, or 0 if it runs again. */
static void have_front_follow(struct watcher *watcher, pid_t tid, int signal_number)
{
	if (tid != watcher->command || watcher->front == 0)
		return;
	if (signal_number != 0)
		stop_order_give(watcher->stop_order, watcher->front, signal_number);
	else
		stop_order_withdraw(watcher->stop_order, watcher->front);
}

static void take_stop(struct watcher *watcher, pid_t tid, int status)
{
	int event = status >> 16, number = WSTOPSIG(status);
	bool is_job_stop = event == PTRACE_EVENT_STOP && number != SIGTRAP;
	long passed_number = 0;
	if (number == (SIGTRAP | 0x80))
		unseen_enforce_strict_mode(tid);
	else if (event == 0)
		passed_number = check_signal(watcher, tid, number);
	else if (event == PTRACE_EVENT_SECCOMP)
		grant_seccomp_wish(watcher, tid);
	else if (event == PTRACE_EVENT_EXEC)
		unseen_check_rights(tid);
	if (event == PTRACE_EVENT_EXEC && tid == watcher->command)
		ptrace(PTRACE_SETOPTIONS, tid, NULL, (long)TRACE_OPTIONS);
	if (event == PTRACE_EVENT_EXIT) {
		check_exit(watcher, tid);
		unseen_prepare_parent(tid);
	}

	/* Under a tracer, even a signal that is ignored ends a wait. */
	if (event == 0 || (event == PTRACE_EVENT_STOP && !is_job_stop))
		call_hide_stop(tid, passed_number == SIGCHLD ? 0 : UNKNOWN);
	if (passed_number < 0 || handover_let_go(&watcher->handover, tid, passed_number))
		return;
	int request = pids_has(&watcher->strict, tid) ? PTRACE_SYSCALL : PTRACE_CONT;
	bool is_traced = ptrace(is_job_stop ? PTRACE_LISTEN : request, tid, NULL, passed_number) >= 0;

	/* If the command is not ours to trace, we hear of its stops as its parent. */
	if (is_job_stop ||
	    (!is_traced && event == 0 && (number == SIGSTOP || (number >= SIGTSTP && number <= SIGTTOU))))
		have_front_follow(watcher, tid, number);
	else if (event == PTRACE_EVENT_STOP)
		have_front_follow(watcher, tid, 0);
}

/* Gives the number of processes that are left. */
static size_t signal_tree(const struct watcher *watcher, int number)
{
	AUTO(pids_free) struct pids tree = tree_list(watcher->command);
	FOREACH_N(pid, tree.items, tree.count)
		kill(*pid, number);
	return tree.count;
}

static void end_inspection(struct watcher *watcher)
{
	watcher->inspector = 0;
	FOREACH_N(tid, watcher->terminated.items, watcher->terminated.count)
		ptrace(PTRACE_CONT, *tid, NULL, (long)SIGTERM);
	if (!watcher->has_timed_out)
		return;
	signal_tree(watcher, SIGTERM);
	signal_tree(watcher, SIGCONT);
	watcher->deadline_usec = clock_deadline(GRACE_USEC);
}

static void take_end(struct watcher *watcher, pid_t tid, int status)
{
	handover_let_go(&watcher->handover, tid, 0);
	have_front_follow(watcher, tid, 0);
	if (tid == watcher->answerer)
		watcher->answerer = 0;
	if (tid == watcher->inspector)
		end_inspection(watcher);
	if (tid == watcher->command) {
		watcher->command = 0;
		watcher->status = status;
		if (watcher->is_watching && WIFSIGNALED(status) && dumps_core(WTERMSIG(status)) &&
		    !pids_has(&watcher->answered, tid))
			log_line(LOG_WARNING, "corecatch: the command has crashed while another tracer had it, so "
			                      "there is no answer.");
	}
	blame_note_end(&watcher->blame, tid, status != 0);
	pids_remove(&watcher->answered, tid);
	pids_remove(&watcher->strict, tid);
}

/* Says whether more may be waiting. */
static bool take_events(struct watcher *watcher)
{
	for (int i = 0; i < STOPS_AT_ONCE; i++) {
		int status;
		pid_t tid = waitpid(-1, &status, __WALL | WNOHANG | WUNTRACED);
		if (tid <= 0)
			return false;
		if (WIFSTOPPED(status))
			take_stop(watcher, tid, status);
		else
			take_end(watcher, tid, status);
	}
	return true;
}

/* A signal that has come to the watcher too was sent to the whole process group, and so the command has it already. */
static void pass_signal_on(struct watcher *watcher)
{
	struct passed_signal passed = { .number = SIGKILL }; /* which alone ends the front before the command */
	if (recv(watcher->front_fd, &passed, sizeof(passed), 0) != sizeof(passed)) {
		fd_close(&watcher->front_fd);
		watcher->front = 0;
	}

	sigset_t only;
	siginfo_t own;
	sigemptyset(&only);
	sigaddset(&only, passed.number);
	bool was_for_group = sigtimedwait(&only, &own, &(struct timespec){ 0 }) > 0 && own.si_pid == passed.sender;
	if (passed.number == SIGTERM && is_from_outside(passed.sender))
		cancel(watcher);
	if (passed.number == SIGCONT)
		have_front_follow(watcher, watcher->command, 0);
	if (watcher->command != 0 && !(was_for_group && getpgid(watcher->command) == getpgrp()))
		kill(watcher->command, passed.number);
}

static void await_events(struct watcher *watcher, uint64_t deadline_usec)
{
	struct pollfd fds[] = {
		{ .fd = watcher->children_fd, .events = POLLIN },
		{ .fd = watcher->front_fd, .events = POLLIN },
		{ .fd = watcher->handover.listener_fd, .events = POLLIN },
		{ .fd = watcher->inspector_fd, .events = POLLIN },
	};
	fds_wait(fds, COUNT(fds), MIN(deadline_usec, handover_take_back(&watcher->handover)));
	if (fds[0].revents &&
	    read(watcher->children_fd, &(struct signalfd_siginfo){ 0 }, sizeof(struct signalfd_siginfo)) < 0)
		return;
	if (fds[1].revents)
		pass_signal_on(watcher);
	if (fds[2].revents & POLLIN)
		handover_take_call(&watcher->handover);
	else if (fds[2].revents)
		fd_close(&watcher->handover.listener_fd);
	if (fds[3].revents)
		serve_inspector(watcher);
}

static void time_out(struct watcher *watcher)
{
	log_line(LOG_ERR,
	         "corecatch: the command has not ended after %s. Each of its processes is shown, and then ended.",
	         duration_label(watcher->options->timeout_usec).text);
	watcher->has_timed_out = true;
	watcher->deadline_usec = UNLIMITED;
	if (watcher->inspector == 0)
		start_inspection(watcher);
	if (watcher->inspector == 0)
		end_inspection(watcher);
}

/* Says whether a process of a command that has timed out is left. One may start another just before it is killed. */
static bool end_tree(const struct watcher *watcher)
{
	uint64_t overdue_usec = sub_or_zero(clock_monotonic(), watcher->deadline_usec);
	return signal_tree(watcher, overdue_usec > 0 ? SIGKILL : 0) > 0 && overdue_usec < KILL_PATIENCE_USEC;
}

static void watch(struct watcher *watcher)
{
	for (;;) {
		bool has_more = take_events(watcher);
		if (watcher->command != 0 && !watcher->has_timed_out && clock_monotonic() >= watcher->deadline_usec)
			time_out(watcher);

		uint64_t next_usec = UNLIMITED;
		if (watcher->has_timed_out && watcher->inspector == 0 && end_tree(watcher))
			next_usec = clock_deadline(LOOK_EVERY_USEC);
		else if (watcher->command != 0 && !watcher->has_timed_out)
			next_usec = watcher->deadline_usec;
		else if (watcher->answerer == 0 && watcher->inspector == 0)
			return;
		await_events(watcher, has_more ? 0 : next_usec);
	}
}

void watcher_run(struct command *command, crash_answerer *answer, const struct inheritance *inheritance, int front_fd,
                 struct stop_order *stop_order)
{
	struct watcher watcher = { .options = command,
		                   .answer = answer,
		                   .front = getppid(),
		                   .front_fd = front_fd,
		                   .inspector_fd = -1,
		                   .stop_order = stop_order };
	int r = start_command(&watcher, inheritance);
	if (r < 0) {
		log_failure(r, "corecatch: the command cannot be started");
		return;
	}
	/* "pkill corecatch" then reaches only the front, which passes it on. */
	prctl(PR_SET_NAME, "crash-watcher");
	sigset_t children;
	sigemptyset(&children);
	sigaddset(&children, SIGCHLD);
	watcher.children_fd = signalfd(-1, &children, SFD_CLOEXEC);

	watcher.answers = answers_new(command);
	watcher.deadline_usec = clock_deadline(command->timeout_usec);
	watch(&watcher);

	if (watcher.has_timed_out)
		watcher.status = W_EXITCODE(EXIT_TIMED_OUT, 0);
	AUTO_FREE bool *has_failed_command = blame_find(&watcher.blame);
	answers_sum_up(&watcher.answers, has_failed_command);
	if (watcher.status == 0 && watcher.blame.count > 0 && command->values[OPTION_FAIL_ON_CRASH])
		watcher.status =
			W_EXITCODE(fail(EXIT_FAILURE, "the command has succeeded, but --fail-on-crash is given."), 0);
	handover_leave(&watcher.handover);
	send(watcher.front_fd, &watcher.status, sizeof(watcher.status), MSG_NOSIGNAL);
	_exit(EXIT_SUCCESS);
}
