/*
 * Preloaded into the handler. Once it has let the process go, the rest of the core waits for as long as /tmp/pause
 * exists, as it would on a slow disk. Its other threads go on. It first reads as many bytes as that file is long, and
 * then makes /tmp/paused. While /tmp/pause-at-once exists, it does nothing at all after the release.
 */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "crash/handover.h"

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

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	const struct message_header *header = message->msg_iov[0].iov_base;
	if (message->msg_iov[0].iov_len == sizeof(*header) && header->kind >= HAND_PIECE)
		wait_while("/tmp/pause");
	return syscall(SYS_sendmsg, fd, message, flags);
}
