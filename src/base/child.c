/* Running other programs. A pidfd becomes readable when its process ends, so every wait is one poll(). */
#include "base/child.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/accounts.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#define TAIL_BYTES KIB
/* Between SIGTERM and SIGKILL. In it, rclone takes back the parts that it has sent. */
#define GRACE_USEC (5 * SEC)
#define READ_BYTES (64 * KIB)
/* A child with a sleep limit is ended once it has been found asleep so many times. */
#define SLEEP_SAMPLES 20

static int become_user(const char *user)
{
	uid_t uid;
	gid_t gid;
	int r = account_find_user(user, &uid, &gid);
	if (r < 0)
		return r;
	if (uid == geteuid())
		return 0;

	/* Our own environment may hold the keys for a bucket. */
	AUTO_FREE char *path = text_copy(getenv("PATH") ?: "/usr/local/bin:/usr/bin:/bin");
	clearenv();
	setenv("PATH", path, 1);
	setenv("USER", user, 1);
	return rights_become(uid, gid);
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
		int fd = options->fds[target];
		if (fd < 0)
			fd = open_at(AT_FDCWD, "/dev/null", O_RDWR, 0);
		if (dup2(fd, target) < 0)
			return last_error();
	}
	FOREACH_N(fd, options->keep_fds, options->keep_count)
		fcntl(*fd, F_SETFD, 0);

	if (options->user) {
		int r = become_user(options->user);
		if (r < 0)
			return r;
	}
	for (char *const *variable = options->environment; variable && *variable; variable++)
		putenv(*variable);
	prctl(PR_SET_PDEATHSIG, SIGKILL); /* after the change of user, which clears it */
	execvp(options->argv[0], options->argv);
	return last_error();
}

pid_t child_start(const struct child_options *options)
{
	/* The child reports a failure through this pipe. A successful exec closes it. */
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();
	AUTO_CLOSE int read_fd = ends[0], write_fd = ends[1];

	pid_t pid = fork();
	if (pid < 0)
		return last_error();
	if (pid == 0) {
		int error = execute(options);
		write_all(write_fd, &error, sizeof(error));
		_exit(127);
	}
	fd_close(&write_fd);

	int error = 0;
	if (TEMP_FAILURE_RETRY(read(read_fd, &error, sizeof(error))) <= 0)
		return pid;
	waitpid(pid, NULL, 0);
	return error;
}

static int open_pidfd(pid_t pid)
{
	int fd = syscall(SYS_pidfd_open, pid, 0);
	if (fd < 0)
		return last_error();
	return fd;
}

static void end_group(pid_t pid)
{
	AUTO_CLOSE int pidfd = open_pidfd(pid);
	uint64_t deadline_usec = clock_deadline(GRACE_USEC);
	kill(-pid, SIGTERM);
	while (pidfd >= 0 && fd_wait(pidfd, POLLIN, deadline_usec) == -ECANCELED)
		continue;
	kill(-pid, SIGKILL);
	kill(pid, SIGKILL); /* it may lead no group */
}

/* result is that of the wait. Unless it is 0, the child's group is ended, and result is passed on. */
static int reap(pid_t pid, int result)
{
	if (result < 0)
		end_group(pid);

	int status;
	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return last_error();
	if (result < 0)
		return result;
	return status;
}

int child_wait(pid_t pid, uint64_t deadline_usec)
{
	AUTO_CLOSE int pidfd = open_pidfd(pid);
	if (pidfd < 0)
		return reap(pid, pidfd);
	return reap(pid, fd_wait(pidfd, POLLIN, deadline_usec));
}

int child_run(const struct child_options *options, uint64_t timeout_usec)
{
	pid_t pid = child_start(options);
	if (pid < 0)
		return pid;
	return child_wait(pid, clock_deadline(timeout_usec));
}

bool child_is_runnable(pid_t pid)
{
	AUTO_FREE char *path = text_format("/proc/%d/stat", pid);
	AUTO_FREE char *state = read_stat_from(AT_FDCWD, path, STAT_STATE);
	return *state == 'R';
}

int child_run_with_sleep_limit(const struct child_options *options, uint64_t sleep_usec)
{
	pid_t pid = child_start(options);
	if (pid < 0)
		return pid;
	AUTO_CLOSE int pidfd = open_pidfd(pid);
	if (pidfd < 0)
		return reap(pid, pidfd);

	int r = -ETIMEDOUT;
	for (unsigned times_asleep = 0; r == -ETIMEDOUT && times_asleep < SLEEP_SAMPLES;) {
		r = fd_wait(pidfd, POLLIN, clock_deadline(sleep_usec / SLEEP_SAMPLES));
		if (r == -ETIMEDOUT && !child_is_runnable(pid))
			times_asleep++;
	}
	return reap(pid, r);
}

/* Reads once, and keeps the last TAIL_BYTES. False at the end of the output. */
static bool read_into_tail(int fd, char *tail)
{
	size_t length = strlen(tail);
	ssize_t n = TEMP_FAILURE_RETRY(read(fd, tail + length, READ_BYTES));
	if (n <= 0)
		return false;

	length += n;
	size_t kept = MIN(length, TAIL_BYTES);
	memmove(tail, tail + length - kept, kept);
	tail[kept] = '\0';
	return true;
}

int child_run_logged(struct child_options options, uint64_t timeout_usec, char **ret_tail)
{
	*ret_tail = must(calloc(1, TAIL_BYTES + READ_BYTES + 1));
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();
	AUTO_CLOSE int output_fd = ends[0];
	options.fds[1] = ends[1];
	options.fds[2] = ends[1];
	pid_t pid = child_start(&options);
	close(ends[1]);
	if (pid < 0)
		return pid;
	AUTO_CLOSE int pidfd = open_pidfd(pid);
	if (pidfd < 0)
		return reap(pid, pidfd);

	/* The pipe's end is not awaited: the child may have left others behind that hold it. */
	uint64_t deadline_usec = clock_deadline(timeout_usec);
	struct pollfd waits[] = { { .fd = pidfd, .events = POLLIN }, { .fd = output_fd, .events = POLLIN } };
	while (clock_monotonic() < deadline_usec) {
		int r = fds_wait(waits, COUNT(waits), deadline_usec);
		if (r < 0)
			return reap(pid, r);
		if (waits[1].revents && !read_into_tail(output_fd, *ret_tail))
			waits[1].fd = -1;
		if (waits[0].revents)
			return reap(pid, 0);
	}
	return reap(pid, -ETIMEDOUT);
}

char *child_describe(int result)
{
	if (result == -ETIMEDOUT)
		return text_copy("timed out");
	if (result == -ECANCELED)
		return text_copy("was ended because the daemon stopped");
	if (result == -ESRCH)
		return text_copy("could not be run: no such user");
	if (result < 0)
		return text_format("could not be run: %s", strerror(-result));
	if (WIFSIGNALED(result))
		return text_format("was killed by %s", signal_label(WTERMSIG(result)).text);
	return text_format("exited with status %d", WEXITSTATUS(result));
}

int child_buffer(const char *text)
{
	AUTO_CLOSE int fd = memfd_create("corecatch", MFD_CLOEXEC);
	if (fd < 0)
		return last_error();
	int r = pwrite_all(fd, text, strlen(text), 0);
	if (r < 0)
		return r;
	return TAKE(fd, -1);
}

char *child_buffer_text(int fd, size_t max_bytes)
{
	char *text = NULL;
	lseek(fd, 0, SEEK_SET);
	read_text(fd, max_bytes, &text);
	return text ?: text_copy("");
}
