/*
 * Preloaded into the listener, this gets one crash both ways, as bothways.c does for the pipe. What a capture reads
 * from the kernel's socket is copied to /tmp/kernel, and before the capture lets the process go, so is the rest.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static int copy_fd = -1;
static off_t total;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ssize_t read(int fd, void *buffer, size_t length)
{
	static const char zeros[65536];

	ssize_t n = syscall(SYS_read, fd, buffer, length);
	if (fd != STDIN_FILENO || n <= 0)
		return n;
	if (copy_fd < 0)
		copy_fd = creat("/tmp/kernel", 0600);
	bool is_hole = (size_t)n <= sizeof(zeros) && memcmp(buffer, zeros, n) == 0;
	if (!is_hole && syscall(SYS_pwrite64, copy_fd, buffer, n, total) != n)
		_exit(1);
	total += n;
	return n;
}

/* What is spliced would not pass through here, so the capture has to fall back to reading. */
ssize_t splice(int from, loff_t *at, int to, loff_t *to_at, size_t length, unsigned flags)
{
	if (from != STDIN_FILENO)
		return syscall(SYS_splice, from, at, to, to_at, length, flags);
	errno = EINVAL;
	return -1;
}

int shutdown(int fd, int how)
{
	static char buffer[65536];

	while (read(fd, buffer, sizeof(buffer)) > 0)
		continue;
	return syscall(SYS_shutdown, fd, how);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

static __attribute__((destructor)) void finish(void)
{
	if (copy_fd >= 0 && syscall(SYS_ftruncate, copy_fd, total) == 0)
		close(creat("/tmp/kernel.done", 0600));
}
