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
#include "cli/watch/handover.h"
#include "cli/watch/tree.h"

#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127
/* After so many stops it looks at its other work. */
#define STOPS_AT_ONCE 64
#define KILL_PATIENCE_USEC (5 * SEC)
#define SENT_BY_SECCOMP 1 /* the kernel's SYS_SECCOMP */

struct watcher {
	const struct watch_options *options;
	pid_t front, command, answerer; /* each is 0 once it has ended */
	int front_fd, children_fd;
	int status; /* of the command */
	bool is_watching;
	struct stop_order *stop_order;
	struct handover handover;
	struct pids answered; /* they are dying, and their other threads may yet fault too */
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
		become_command(watcher->options->argv, inheritance, ends[1]);
	leave_files_to_command(watcher->front_fd, ends[0]);

	AUTO_CLOSE int fd = ends[0];
	watcher->is_watching = ptrace(PTRACE_SEIZE, watcher->command, NULL, (long)TRACE_OPTIONS) >= 0;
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

static void await_answerer(struct watcher *watcher)
{
	if (watcher->answerer != 0)
		waitpid(TAKE(watcher->answerer, 0), NULL, 0);
}

/* Returns once the process is no longer needed. The answer goes on beside the command. */
static void start_answer(struct watcher *watcher, pid_t pid, pid_t tid, const siginfo_t *signal)
{
	AUTO(living_free) struct living living = LIVING_NONE;
	int ends[2] = { -1, -1 }, r = living_stop(&living, pid, tid);
	living.signal = *signal;
	await_answerer(watcher);
	if (r >= 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		r = last_error();
	pid_t answerer = r >= 0 ? fork() : -1;
	if (answerer == 0) {
		close(ends[0]);
		watcher->options->answer(watcher->options->context, &living, ends[1]);
		fflush(stdout);
		_exit(EXIT_SUCCESS);
	}
	if (r >= 0 && answerer < 0)
		r = last_error();

	fd_close(&ends[1]);
	if (r >= 0) {
		watcher->answerer = answerer;
		living_send_core(&living, ends[0]);
	} else {
		AUTO_FREE char *why = living_explain(pid, r);
		log_line(LOG_WARNING, "corecatch: PID %d gets no answer: %s.", pid, why);
	}
	fd_close(&ends[0]);
}

static bool dumps_core(int number)
{
	return number == SIGSEGV || number == SIGABRT || number == SIGBUS || number == SIGILL || number == SIGFPE ||
	       number == SIGTRAP || number == SIGSYS || number == SIGQUIT || number == SIGXCPU || number == SIGXFSZ;
}

static char *read_status(pid_t tid)
{
	AUTO_FREE char *path = text_format("/proc/%d/status", tid);
	char *status = NULL;
	read_text_at(AT_FDCWD, path, MIB, &status);
	return status ?: text_copy("");
}

/* False if its crash has been answered already. */
static bool note_crash(struct watcher *watcher, uint64_t pid)
{
	if (pid == UNKNOWN || pids_has(&watcher->answered, pid))
		return false;
	*APPEND(watcher->answered.items, watcher->answered.count) = pid;
	return true;
}

static void check_signal(struct watcher *watcher, pid_t tid, int number)
{
	if (!dumps_core(number))
		return;
	AUTO_FREE char *status = read_status(tid);
	uint64_t pid = text_field_number(status, "Tgid:");
	siginfo_t signal;
	if (!status_has_signal(status, "SigCgt:", number) && !status_has_signal(status, "SigIgn:", number) &&
	    ptrace(PTRACE_GETSIGINFO, tid, NULL, &signal) >= 0 && note_crash(watcher, pid))
		start_answer(watcher, pid, tid, &signal);
}

/* The kernel hides a few signals from a tracer, above all that with which a seccomp filter kills. */
static void check_exit(struct watcher *watcher, pid_t tid)
{
	unsigned long exit_status = 0;
	ptrace(PTRACE_GETEVENTMSG, tid, NULL, &exit_status);
	if (!WIFSIGNALED(exit_status) || !dumps_core(WTERMSIG(exit_status)))
		return;
	AUTO_FREE char *status = read_status(tid);
	uint64_t pid = text_field_number(status, "Tgid:");
	if (!note_crash(watcher, pid))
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

static void check_program(pid_t pid)
{
	AUTO_FREE char *link = text_format("/proc/%d/exe", pid);
	struct statx file;
	if (statx(AT_FDCWD, link, AT_STATX_DONT_SYNC, STATX_MODE | STATX_UID | STATX_GID, &file) < 0 ||
	    !(file.stx_mode & (S_ISUID | S_ISGID)))
		return;

	/* Each line has the real ID, and then the effective one. */
	AUTO_FREE char *status = read_status(pid), *path = read_link_at(AT_FDCWD, link);
	unsigned uid = file.stx_uid, gid = file.stx_gid;
	sscanf(text_field(status, "Uid:") ?: "", "%*u %u", &uid);
	sscanf(text_field(status, "Gid:") ?: "", "%*u %u", &gid);
	if (((file.stx_mode & S_ISUID) && uid != file.stx_uid) || ((file.stx_mode & S_ISGID) && gid != file.stx_gid))
		log_line(LOG_WARNING,
		         "corecatch: %s is a set-id program, and runs without its extra rights because it is watched; "
		         "run "
		         "it outside \"corecatch run\", or run that as root.",
		         path ?: link);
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
	if (event == 0)
		check_signal(watcher, tid, number);
	else if (event == PTRACE_EVENT_EXIT)
		check_exit(watcher, tid);
	else if (event == PTRACE_EVENT_EXEC)
		check_program(tid);

	/* Under a tracer, even a signal that is ignored ends a wait. */
	if (event == 0 || (event == PTRACE_EVENT_STOP && !is_job_stop))
		thread_hide_stop(tid);
	long passed_number = event == 0 ? number : 0;
	if (handover_let_go(&watcher->handover, tid, passed_number))
		return;
	bool is_traced = ptrace(is_job_stop ? PTRACE_LISTEN : PTRACE_CONT, tid, NULL, passed_number) >= 0;

	/* If the command is not ours to trace, we hear of its stops as its parent. */
	if (is_job_stop ||
	    (!is_traced && event == 0 && (number == SIGSTOP || (number >= SIGTSTP && number <= SIGTTOU))))
		have_front_follow(watcher, tid, number);
	else if (event == PTRACE_EVENT_STOP)
		have_front_follow(watcher, tid, 0);
}

static void take_end(struct watcher *watcher, pid_t tid, int status)
{
	handover_let_go(&watcher->handover, tid, 0);
	have_front_follow(watcher, tid, 0);
	if (tid == watcher->answerer)
		watcher->answerer = 0;
	if (tid == watcher->command) {
		watcher->command = 0;
		watcher->status = status;
		if (watcher->is_watching && WIFSIGNALED(status) && dumps_core(WTERMSIG(status)) &&
		    !pids_has(&watcher->answered, tid))
			log_line(LOG_WARNING, "corecatch: the command has crashed while another tracer had it, so "
			                      "there is no answer.");
	}
	pids_remove(&watcher->answered, tid);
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
}

/* A process may have started another just before it was killed. */
static void kill_tree(struct watcher *watcher)
{
	for (uint64_t deadline_usec = clock_deadline(KILL_PATIENCE_USEC); clock_monotonic() < deadline_usec;) {
		AUTO(pids_free) struct pids tree = tree_list(watcher->command);
		FOREACH_N(pid, tree.items, tree.count)
			kill(*pid, SIGKILL);
		while (take_events(watcher))
			continue;
		if (tree.count == 0)
			return;
		clock_sleep(MSEC);
	}
}

static void time_out(struct watcher *watcher)
{
	await_answerer(watcher);
	log_line(LOG_ERR,
	         "corecatch: the command has not ended after %s. Each of its processes is shown, and then killed.",
	         duration_label(watcher->options->timeout_usec).text);

	/* All are stopped first, so that they show the same moment. */
	AUTO(pids_free) struct pids tree = tree_list(watcher->command);
	FOREACH_N(pid, tree.items, tree.count) {
		AUTO(living_free) struct living living = LIVING_NONE;
		living_stop(&living, *pid, *pid);
	}
	FOREACH_N(pid, tree.items, tree.count)
		start_answer(watcher, *pid, *pid, &(siginfo_t){ 0 });
	kill_tree(watcher);
	await_answerer(watcher);
	watcher->command = 0;
	watcher->status = W_EXITCODE(EXIT_TIMED_OUT, 0);
}

void watcher_run(const struct watch_options *options, const struct inheritance *inheritance, int front_fd,
                 struct stop_order *stop_order)
{
	struct watcher watcher = {
		.options = options, .front = getppid(), .front_fd = front_fd, .stop_order = stop_order
	};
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

	uint64_t deadline_usec = clock_deadline(options->timeout_usec);
	for (;;) {
		bool has_more = take_events(&watcher);
		if (watcher.command != 0 && clock_monotonic() >= deadline_usec)
			time_out(&watcher);
		if (watcher.command == 0 && watcher.answerer == 0)
			break;
		if (watcher.command == 0)
			deadline_usec = UNLIMITED;
		await_events(&watcher, has_more ? 0 : deadline_usec);
	}

	handover_leave(&watcher.handover);
	send(watcher.front_fd, &watcher.status, sizeof(watcher.status), MSG_NOSIGNAL);
	pids_free(&watcher.answered);
}
