/* Other programs and threads. */
#include "base/child.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/accounts.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/sandbox.h"
#include "base/text.h"

static int become_user(const char *user)
{
	uid_t uid;
	gid_t gid;
	int r = account_find_user(user, &uid, &gid);
	return r < 0 || uid == geteuid() ? r : sandbox_become(uid, gid);
}

/* Runs in the child, and returns only on failure. */
static int execute(const struct child_options *options)
{
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL);
	setpgid(0, 0);

	for (int target = 0; target < 3; target++) {
		int fd = options->fds[target] >= 0 ? options->fds[target] : open_at(AT_FDCWD, "/dev/null", O_RDWR, 0);
		if (dup2(fd, target) < 0)
			return last_error();
	}
	FOREACH_N(fd, options->keep_fds, options->keep_count)
		fcntl(*fd, F_SETFD, 0);
	for (char *const *variable = options->environment; variable && *variable; variable++)
		putenv(*variable);

	int r = options->user ? become_user(options->user) : 0;
	if (r < 0)
		return r;
	prctl(PR_SET_PDEATHSIG, SIGKILL); /* after the change of user, which clears it */
	execvp(options->argv[0], options->argv);
	return last_error();
}

pid_t child_start(const struct child_options *options)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();
	AUTO_CLOSE int report_fd = ends[0];

	pid_t pid = fork();
	int error = pid < 0 ? last_error() : 0;
	if (pid == 0) {
		error = execute(options);
		write_all(ends[1], &error, sizeof(error));
		_exit(127);
	}
	close(ends[1]);

	if (pid > 0 && TEMP_FAILURE_RETRY(read(report_fd, &error, sizeof(error))) > 0)
		waitpid(pid, NULL, 0);
	return error < 0 ? error : pid;
}

static bool is_runnable(pid_t pid)
{
	AUTO_FREE char *path = text_format("/proc/%d/stat", pid), *text = NULL;
	const char *name_end = read_text_at(AT_FDCWD, path, 4 * KIB, &text) > 0 ? strrchr(text, ')') : NULL;
	return name_end && strncmp(name_end, ") R", 3) == 0;
}

static int wait_until(pid_t pid, uint64_t deadline_usec, bool counts_only_sleep)
{
	uint64_t now_usec = clock_monotonic();
	for (uint64_t pause_usec = 200;; pause_usec = MIN(pause_usec * 2, 20 * MSEC)) {
		uint64_t before_usec = TAKE(now_usec, clock_monotonic());
		if (counts_only_sleep && is_runnable(pid))
			deadline_usec = add_or_max(deadline_usec, now_usec - before_usec);

		int status;
		pid_t ended = waitpid(pid, &status, WNOHANG);
		if (ended != 0)
			return ended < 0 ? last_error() : status;
		if (now_usec >= deadline_usec)
			break;
		clock_sleep(pause_usec);
	}
	kill(-pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	return -ETIMEDOUT;
}

int child_wait(pid_t pid, uint64_t deadline_usec)
{
	return wait_until(pid, deadline_usec, false);
}

int child_run(const struct child_options *options, uint64_t timeout_usec)
{
	pid_t pid = child_start(options);
	return pid < 0 ? pid : child_wait(pid, add_or_max(clock_monotonic(), timeout_usec));
}

int child_run_patiently(const struct child_options *options, uint64_t sleep_usec)
{
	pid_t pid = child_start(options);
	return pid < 0 ? pid : wait_until(pid, add_or_max(clock_monotonic(), sleep_usec), true);
}

static bool has_ended(pid_t pid)
{
	siginfo_t info = { 0 };
	return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid != 0;
}

int child_run_logged(struct child_options options, uint64_t timeout_usec, char **ret_tail)
{
	char *tail = *ret_tail = must(calloc(1, 64 * KIB));
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();
	AUTO_CLOSE int fd = ends[0];
	options.fds[1] = options.fds[2] = ends[1];
	pid_t pid = child_start(&options);
	close(ends[1]);

	/* The pipe's end is not awaited: the child may have left others behind that hold it. */
	uint64_t deadline_usec = add_or_max(clock_monotonic(), timeout_usec);
	for (size_t length = 0; pid >= 0 && clock_monotonic() < deadline_usec;) {
		bool ended = has_ended(pid), readable = poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, ended ? 0 : 20) > 0;
		ssize_t n = readable ? read(fd, tail + length, 64 * KIB - 1 - length) : 0;
		length += MAX(n, 0);
		if (length > KIB)
			memmove(tail, tail + length - KIB, KIB);
		length = MIN(length, KIB);
		tail[length] = '\0';
		if (ended || (readable && n == 0))
			break;
	}
	return pid < 0 ? pid : child_wait(pid, deadline_usec);
}

char *child_describe(int result)
{
	if (result == -ETIMEDOUT)
		return text_copy("timed out");
	if (result < 0)
		return text_format("could not be run: %s", result == -ESRCH ? "no such user" : strerror(-result));
	if (WIFSIGNALED(result))
		return text_format("was killed by %s", signal_label(WTERMSIG(result)).text);
	return text_format("exited with status %d", WEXITSTATUS(result));
}

int child_buffer(const char *text)
{
	AUTO_CLOSE int fd = memfd_create("corecatch", MFD_CLOEXEC);
	int r = fd < 0 ? last_error() : pwrite_all(fd, text, strlen(text), 0);
	return r < 0 ? r : TAKE(fd, -1);
}

char *child_buffer_text(int fd, size_t max_bytes)
{
	char *text = NULL;
	lseek(fd, 0, SEEK_SET);
	read_text(fd, max_bytes, &text);
	return text ?: text_copy("");
}

int thread_start(pthread_t *ret, void *(*function)(void *), void *argument)
{
	sigset_t all, old;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	int error = pthread_create(ret, NULL, function, argument);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return -error;
}

void threads_run(unsigned count, void *(*function)(void *), void *argument)
{
	pthread_t threads[16];
	unsigned started = 0;
	while (started + 1 < MIN(count, COUNT(threads)) && thread_start(&threads[started], function, argument) >= 0)
		started++;
	function(argument);
	while (started > 0)
		pthread_join(threads[--started], NULL);
}

unsigned threads_available(unsigned limit)
{
	cpu_set_t cpus;
	return sched_getaffinity(0, sizeof(cpus), &cpus) < 0 ? limit : MIN((unsigned)CPU_COUNT(&cpus), limit);
}

static void interrupt(int signal_number)
{
	(void)signal_number;
}

void signal_only_interrupts(int signal_number)
{
	sigaction(signal_number, &(struct sigaction){ .sa_handler = interrupt }, NULL);
}
