/*
 * Preloaded into the handler. Once it has let the process go, its work on the store waits for as long as /tmp/pause
 * exists, as it would on a slow disk. Its other threads go on. It first reads as many bytes as that file is long, and
 * then makes /tmp/paused. While /tmp/pause-at-once exists, it does nothing at all after the release.
 */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

static atomic_bool has_released;
static atomic_long read_bytes;

static void wait_while(const char *path)
{
	struct stat file;
	while (has_released && stat(path, &file) == 0 && read_bytes >= file.st_size) {
		close(creat("/tmp/paused", 0600));
		usleep(20000);
	}
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
ssize_t pread64(int fd, void *buffer, size_t length, off64_t offset)
{
	if (has_released)
		read_bytes += length;
	return syscall(SYS_pread64, fd, buffer, length, offset);
}

/* The handler closes the kernel's pipe or socket by putting /dev/null in its place. */
int dup2(int from, int to) // NOLINT(readability-inconsistent-declaration-parameter-name)
{
	int result = syscall(SYS_dup3, from, to, 0);
	struct stat file;
	if (to == STDIN_FILENO && fstat(to, &file) == 0 && S_ISCHR(file.st_mode))
		has_released = true;
	wait_while("/tmp/pause-at-once");
	return result;
}

/* It looks at the free space before each chunk. */
int fstatfs64(int fd, struct statfs64 *ret) // NOLINT(readability-inconsistent-declaration-parameter-name)
{
	wait_while("/tmp/pause");
	return syscall(SYS_fstatfs, fd, ret);
}

int fsync(int fd)
{
	wait_while("/tmp/pause");
	return syscall(SYS_fsync, fd);
}
