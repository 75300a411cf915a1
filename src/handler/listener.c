/*
 * The listener only accepts and forks. A crash that has to wait for its turn stays in the socket's own queue, so it
 * outlives a restart of the listener as long as systemd keeps the socket.
 *
 * SocketCaptures captures hold a process at once. Once the queue has waited for SocketWait, as many again may run,
 * which keep only the stacks and so end quickly. If then no capture ends or does anything for another SocketWait, the
 * waiting crashes are let go with a line in the journal: the kernel itself would wait for good.
 */
#include "handler/listener.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/units.h"
#include "config/config.h"
#include "config/register.h"
#include "handler/arguments.h"
#include "handler/capture.h"
#include "handler/socket.h"
#include "handler/watchdog.h"
#include "process/process.h"

/* Well within the unit's WatchdogSec. */
#define HEARTBEAT_USEC (5 * SEC)
#define RETRY_USEC (100 * MSEC)
#define MAX_FAILING_USEC (5 * SEC)

struct listener {
	const struct arguments *arguments;
	struct config config;
	int socket_fd, signal_fd;
	pid_t *captures;
	size_t running;
	uint64_t waiting_since_usec;      /* 0 while the queue is empty */
	uint64_t cpu_usec, progress_usec; /* that the captures have used, and when one last started or ran */
	uint64_t failing_since_usec;      /* 0 unless the last connection could not be accepted */
	bool is_stopping, has_failed;
};

enum admission {
	ADMIT_LATER,
	ADMIT_IN_FULL,
	ADMIT_FOR_STACKS,
	ADMIT_NEVER
};

/* One crash on the coredump socket. */

/* Finds out what the kernel would have passed to a pipe's handler, and runs the same capture. */

/* The kernel names the process. Its threads may differ in their IDs, and those of the one that crashed count. */
static void add_crashed_thread(struct arguments *arguments)
{
	AUTO_CLOSE int proc_fd = open_at(AT_FDCWD, "/proc", O_PATH | O_DIRECTORY, 0);
	AUTO(process_close) struct process process = PROCESS_NONE;
	pid_t tid = process_find_dumping_thread(proc_fd, arguments->pid);
	if (tid < 0 || process_open(&process, proc_fd, arguments->pid, tid) < 0 ||
	    !process_is_dumping(&process, arguments->pidfd))
		return;

	arguments->tid = tid;
	arguments->uid = text_field_number(process.status, "Uid:");
	arguments->gid = text_field_number(process.status, "Gid:");
	arguments->signal = known_or(arguments->signal, process_fatal_signal(&process));
	struct core_limits limits;
	/* The kernel's "unlimited" is our UNKNOWN, as it is in a pipe's arguments. */
	if (process_read_core_limits(&process, &limits) >= 0)
		arguments->core_limit = limits.soft_bytes;
}

/* Runs in a child of the listener, and gives its exit status. */
static int connection_capture(int fd, struct arguments arguments, uint64_t start_usec)
{
	/* SIGTERM stays blocked: it is meant for the listener, and a capture under way finishes. */
	prctl(PR_SET_NAME, "corecatch-handler");
	if (dup2(fd, STDIN_FILENO) < 0)
		return EXIT_FAILURE;
	close(fd);

	struct crashed_peer peer;
	int r = socket_identify_peer(STDIN_FILENO, &peer);
	if (r == -EPERM)
		return EXIT_SUCCESS; /* someone has only looked whether we listen */
	if (r < 0) {
		log_failure(r,
		            "A crash is lost, because the kernel did not tell whose it is; the listener has to run in "
		            "the host's PID namespace");
		return EXIT_FAILURE;
	}

	arguments.pid = peer.pid;
	arguments.pidfd = peer.pidfd;
	arguments.uid = peer.uid;
	arguments.gid = peer.gid;
	arguments.signal = peer.signal;
	arguments.dumpable = peer.dumpable;
	add_crashed_thread(&arguments);

	/* For a pipe the kernel skips such a process, and so the work on a crash never makes more work. */
	if (arguments.core_limit == 1) {
		socket_refuse_core(STDIN_FILENO);
		return EXIT_SUCCESS;
	}

	/* If this fails, the process has been killed. The capture then finds no core, and its record says so. */
	socket_ask_for_core(STDIN_FILENO);
	AUTO(config_free) struct config config;
	config_load(&config, arguments.config_path);
	AUTO(intake_close) struct intake intake;
	intake_open_socket(&intake, STDIN_FILENO, start_usec);
	if (!capture_run(&config, &arguments, &intake))
		return EXIT_FAILURE;
	return EXIT_SUCCESS;
}

/* Lets the process go with nothing but a line in the log. why is a clause. */
static void connection_turn_away(int fd, const char *why)
{
	struct crashed_peer peer;
	if (socket_identify_peer(fd, &peer) < 0)
		return;
	close(peer.pidfd);

	AUTO_FREE char *path = text_format("/proc/%" PRIu64 "/comm", peer.pid), *name = read_line_at(AT_FDCWD, path);
	socket_refuse_core(fd);
	log_line(LOG_ERR, "%s[%" PRIu64 "] crashed (%s); nothing was saved: %s.", name ?: "unknown", peer.pid,
	         signal_label(peer.signal).text, why);
}

/* What sd_notify() does. The static handler cannot link libsystemd. */
static void tell_systemd_we_live(void)
{
	static const char message[] = "WATCHDOG=1";

	const char *path = getenv("NOTIFY_SOCKET");
	if (!path)
		return;
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	sendto(fd, message, strlen(message), MSG_DONTWAIT, (struct sockaddr *)&address, sizeof(address));
}

static void look_for_progress(struct listener *listener)
{
	uint64_t usec = 0;
	FOREACH_N(pid, listener->captures, listener->running) {
		clockid_t cpu_clock;
		if (clock_getcpuclockid(*pid, &cpu_clock) == 0)
			usec += clock_read(cpu_clock);
	}
	if (TAKE(listener->cpu_usec, usec) != usec)
		listener->progress_usec = clock_monotonic();
}

static enum admission admit(struct listener *listener)
{
	const struct settings *settings = &listener->config.settings;
	uint64_t waited_usec = clock_monotonic() - listener->waiting_since_usec;
	if (listener->running < settings->socket_captures)
		return ADMIT_IN_FULL;
	if (waited_usec < settings->socket_wait_usec)
		return ADMIT_LATER;
	if (listener->running / 2 < settings->socket_captures)
		return ADMIT_FOR_STACKS;

	look_for_progress(listener);
	uint64_t patience_usec = MAX(settings->socket_wait_usec, SEC);
	if (waited_usec / 2 < patience_usec || clock_monotonic() - listener->progress_usec < patience_usec)
		return ADMIT_LATER;
	return ADMIT_NEVER;
}

static void serve_one(struct listener *listener, enum admission admission)
{
	uint64_t start_usec = clock_monotonic();
	AUTO_CLOSE int fd = accept4(listener->socket_fd, NULL, NULL, SOCK_CLOEXEC);
	if (fd < 0) {
		/* It may pass, as when memory is short. */
		if (listener->failing_since_usec == 0)
			listener->failing_since_usec = start_usec;
		listener->has_failed = start_usec - listener->failing_since_usec >= MAX_FAILING_USEC;
		if (listener->has_failed)
			log_failure(last_error(), "The listener cannot accept crashes, and leaves them to the pipe");
		clock_sleep(RETRY_USEC);
		return;
	}
	listener->failing_since_usec = 0;
	if (admission == ADMIT_NEVER) {
		connection_turn_away(fd, "every capture that SocketCaptures allows is stuck");
		return;
	}

	pid_t pid = fork();
	if (pid < 0)
		connection_turn_away(fd, "no process could be started for it");
	if (pid > 0) {
		*APPEND(listener->captures, listener->running) = pid;
		listener->progress_usec = start_usec;
	}
	if (pid != 0)
		return;

	struct arguments arguments = *listener->arguments;
	arguments.listener_pid = getppid();
	arguments.listener_is_busy = admission == ADMIT_FOR_STACKS;
	fd_close(&listener->socket_fd);
	fd_close(&listener->signal_fd);
	exit(connection_capture(TAKE(fd, -1), arguments, start_usec));
}

/* Serves the crashes whose turn it is. Gives false if any is left waiting. */
static bool serve_queue(struct listener *listener)
{
	while (poll(&(struct pollfd){ .fd = listener->socket_fd, .events = POLLIN }, 1, 0) > 0) {
		if (listener->waiting_since_usec == 0)
			listener->waiting_since_usec = clock_monotonic();
		enum admission admission = admit(listener);
		if (admission == ADMIT_LATER)
			return false;
		serve_one(listener, admission);
		tell_systemd_we_live();
		if (listener->failing_since_usec != 0)
			return false;
	}
	listener->failing_since_usec = 0;
	listener->waiting_since_usec = 0;
	return true;
}

static bool serves_our_pattern(const struct listener *listener)
{
	return streq(listener->arguments->listen_path, SOCKET_PATH);
}

static void forget_capture(struct listener *listener, pid_t pid)
{
	for (size_t i = 0; i < listener->running; i++)
		if (listener->captures[i] == pid)
			listener->captures[i] = listener->captures[--listener->running];
}

static void take_signals(struct listener *listener)
{
	struct signalfd_siginfo info;
	while (read(listener->signal_fd, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo == SIGHUP) {
			config_free(&listener->config);
			config_load(&listener->config, listener->arguments->config_path);
		} else if ((int)info.ssi_signo == SIGNAL_RELEASED) {
			forget_capture(listener, info.ssi_pid);
		} else if (info.ssi_signo != SIGCHLD) {
			listener->is_stopping = true;
			if (serves_our_pattern(listener))
				pattern_leave_socket();
		}
	}
	for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;)
		forget_capture(listener, pid);
}

static int open_signals(void)
{
	const int numbers[] = { SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGNAL_RELEASED };

	sigset_t mask;
	sigemptyset(&mask);
	FOREACH(number, numbers)
		sigaddset(&mask, *number);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &mask, NULL);
	int fd = signalfd(-1, &mask, SFD_CLOEXEC | SFD_NONBLOCK);
	if (fd < 0)
		return log_failure(last_error(), "The listener cannot wait for signals");
	return fd;
}

/* systemd passes its socket on stdin. */
static int open_socket(const char *path)
{
	int is_listening = 0;
	getsockopt(STDIN_FILENO, SOL_SOCKET, SO_ACCEPTCONN, &is_listening, &(socklen_t){ sizeof(is_listening) });
	if (is_listening)
		return STDIN_FILENO;

	if (*path != '/' || strchr(path, ' '))
		return log_failure(-EINVAL, "--listen takes an absolute path without blanks, not \"%s\"", path);
	if (streq(path, SOCKET_PATH))
		mkdir(RUN_FOLDER, 0755);
	int fd = socket_listen(path);
	if (fd < 0)
		return log_failure(fd, "The listener cannot listen at %s", path);
	return fd;
}

static void serve_until_stopped(struct listener *listener)
{
	bool wants_pattern = listener->config.settings.intake == INTAKE_SOCKET && serves_our_pattern(listener);
	for (;;) {
		tell_systemd_we_live();
		take_signals(listener);
		bool is_drained = serve_queue(listener);
		if (listener->has_failed || (is_drained && listener->is_stopping))
			return;
		/* Crashes may be left from a listener that failed. New ones come here only once those could be served.
		 */
		if (is_drained && TAKE(wants_pattern, false))
			pattern_enter_socket();

		struct pollfd waits[] = { { .fd = listener->signal_fd, .events = POLLIN },
			                  { .fd = listener->socket_fd, .events = POLLIN } };
		if (is_drained)
			fds_wait(waits, COUNT(waits), clock_deadline(HEARTBEAT_USEC));
		else
			fds_wait(waits, 1, clock_deadline(RETRY_USEC));
	}
}

int listener_run(const struct arguments *arguments)
{
	if (!kernel_has_coredump_socket())
		return log_failure(-EOPNOTSUPP, "--listen needs the coredump socket of Linux 6.17 or later");

	/* A dump of the listener would wait for the listener. The limit marks its children. */
	prctl(PR_SET_DUMPABLE, 0);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ .rlim_cur = 1, .rlim_max = 1 });
	prctl(PR_SET_NAME, "corecatch-listen");

	struct listener listener = { .arguments = arguments, .signal_fd = open_signals() };
	if (listener.signal_fd < 0)
		return listener.signal_fd;
	listener.socket_fd = open_socket(arguments->listen_path);
	if (listener.socket_fd < 0)
		return listener.socket_fd;

	config_load(&listener.config, arguments->config_path);
	serve_until_stopped(&listener);
	config_free(&listener.config);
	free(listener.captures);
	if (!listener.has_failed)
		return 0;
	if (serves_our_pattern(&listener))
		pattern_leave_socket();
	return -EIO;
}
