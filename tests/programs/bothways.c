/*
 * bothways FILE HANDLER ARG...: stands in core_pattern, and gets one crash both ways. It passes the stream on
 * to the handler through a small pipe, so the kernel stays blocked while the handler reads the process.
 * When the handler closes its pipe, this drains the rest. FILE then has the kernel's own stream.
 */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	static char buffer[65536], zeros[sizeof(buffer)], done[4096];
	int ends[2];
	for (int fd = 1; fd <= 2; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_WRONLY);
	if (argc < 3 || pipe2(ends, O_CLOEXEC) < 0)
		return 2;

	pid_t handler = fork();
	if (handler == 0) {
		setsid();
		dup2(ends[0], STDIN_FILENO);
		close(STDOUT_FILENO);
		close(STDERR_FILENO);
		execv(argv[2], argv + 2);
		_exit(127);
	}
	close(ends[0]);
	signal(SIGPIPE, SIG_IGN);
	/* The drain goes ahead of the handler, so that a process that is let go can exit at once, as it would. */
	sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 });

	int out = open(argv[1], O_WRONLY | O_CREAT | O_TRUNC, 0600);
	bool passes_on = true;
	off_t total = 0;
	for (ssize_t n; (n = read(STDIN_FILENO, buffer, sizeof(buffer))) > 0; total += n) {
		if (memcmp(buffer, zeros, n) != 0 && pwrite(out, buffer, n, total) != n)
			return 1;
		passes_on = passes_on && write(ends[1], buffer, n) == n;
	}
	close(ends[1]);
	waitpid(handler, NULL, 0);
	snprintf(done, sizeof(done), "%s.done", argv[1]);
	return ftruncate(out, total) < 0 || creat(done, 0600) < 0;
}
