/* The process that stands for the command. */
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/log.h"
#include "cli/watch/watcher.h"

void leave_files_to_command(int kept_fd, int other_kept_fd)
{
	AUTO_DIR DIR *fds = dir_open(AT_FDCWD, "/proc/self/fd");
	for (const char *name; (name = dir_next(fds));) {
		int fd = strtol(name, NULL, 10);
		if (fd > STDERR_FILENO && fd != kept_fd && fd != other_kept_fd && fd != dirfd(fds))
			close(fd);
	}
	AUTO_CLOSE int null_fd = open_at(AT_FDCWD, "/dev/null", O_RDONLY, 0);
	dup2(null_fd, STDIN_FILENO);
	dup2(STDERR_FILENO, STDOUT_FILENO);
}

/* Our own descriptors must not land on those that the caller has closed. The command finds them closed again. */
static void fill_standard_fds(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open_at(AT_FDCWD, "/dev/null", O_RDWR, 0);
}

static void pass_signals_on(int signal_fd, pid_t watcher, int watcher_fd)
{
	struct signalfd_siginfo info;
	while (read(signal_fd, &info, sizeof(info)) == sizeof(info)) {
		struct passed_signal passed = { .number = info.ssi_signo, .sender = info.ssi_pid };
		if (passed.number != SIGCHLD && passed.sender != watcher)
			send(watcher_fd, &passed, sizeof(passed), MSG_NOSIGNAL);
	}
}

static int end_as_command(int status)
{
	if (WIFEXITED(status))
		return WEXITSTATUS(status);

	int number = WTERMSIG(status);
	sigset_t only;
	sigemptyset(&only);
	sigaddset(&only, number);
	prctl(PR_SET_NAME, DYING_FRONT_NAME);
	prctl(PR_SET_DUMPABLE, 0); /* it is not we who have crashed */
	signal(number, SIG_DFL);
	raise(number);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	return 128 + number; /* the first process of a container cannot kill itself */
}

int watch_command(struct command *command, crash_answerer *answer)
{
	struct inheritance inheritance;
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &inheritance.blocked);
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &inheritance.on_child);
	fill_standard_fds();

	int ends[2], signal_fd = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
	struct stop_order *stop_order = stop_order_new();
	pid_t watcher = -1;
	if (signal_fd >= 0 && stop_order && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) >= 0)
		watcher = fork();
	if (watcher < 0) {
		log_failure(last_error(), "corecatch: the command cannot be started");
		return EXIT_CANNOT_WATCH;
	}
	if (watcher == 0) {
		watcher_run(command, answer, &inheritance, ends[1], stop_order);
		_exit(EXIT_SUCCESS);
	}

	leave_files_to_command(ends[0], signal_fd);
	struct pollfd fds[] = { { .fd = ends[0], .events = POLLIN }, { .fd = signal_fd, .events = POLLIN } };
	while (fds_wait(fds, COUNT(fds), UNLIMITED) >= 0 && !fds[0].revents) {
		pass_signals_on(signal_fd, watcher, ends[0]);
		stop_order_obey(stop_order);
		/* As the first process of a container, it inherits the orphans. */
		while (waitpid(-1, NULL, WNOHANG) > 0)
			continue;
	}

	int status;
	ssize_t length = recv(ends[0], &status, sizeof(status), 0);
	if (length < 0 && errno == ECONNRESET) /* a last signal was not read */
		length = recv(ends[0], &status, sizeof(status), 0);
	waitpid(watcher, NULL, 0);
	if (length == sizeof(status))
		return end_as_command(status);
	log_line(LOG_ERR, "corecatch: the process that watched the command has ended, so its status is not known.");
	return EXIT_CANNOT_WATCH;
}
