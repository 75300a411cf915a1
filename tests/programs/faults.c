/*
 * Preloaded, this makes one I/O call go wrong, counting across a program and its workers.
 *
 *   FAULT_COUNTER  a file of 64 bytes: the count of calls, and then "CALL ERRNO NUMBER-OF-ERRORS" of the last fault
 *   FAULT_AT       which call, from 1; or 0 for every one
 *   FAULT_KIND     an errno number, or "short", "kill" (the whole process group) or "stop"
 *                  or "draw:N": error N, counting round, of all that the call may give
 *   FAULT_CALL     if set, only the calls of this name count
 */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#define LAST_FAULT_BYTES 56

static atomic_long *counter;
static long chosen;
static const char *kind, *only_call;
static char *last_fault;

/* Any call is given these, since a filesystem may pass on whatever its disk or its server says. */
static const int common_errors[] = { ENOSPC, EDQUOT, EIO, EINTR, ENOMEM };

#define PATH_ERRORS EACCES, EPERM, ELOOP, ENAMETOOLONG, ENOTDIR, EROFS, ESTALE
#define WRITE_ERRORS EAGAIN, EBADF, EFBIG, EINVAL, EPERM, EPIPE, EROFS, ESTALE, ETIMEDOUT

/*
 * The other errors of each call, from its manual page and from network filesystems. Those that are answers about the
 * files and no failures are left out, since they would be lies: ENOENT, EEXIST, and ENXIO from lseek().
 */
static const struct {
	const char *call;
	int errors[16];
} own_errors[] = {
	{ "read", { EAGAIN, EBADF, EBADMSG, EINVAL, EISDIR, ESTALE, ETIMEDOUT } },
	{ "pread", { EAGAIN, EBADF, EBADMSG, EINVAL, EISDIR, EOVERFLOW, ESPIPE, ESTALE, ETIMEDOUT } },
	{ "write", { WRITE_ERRORS } },
	{ "pwrite", { WRITE_ERRORS, EOVERFLOW, ESPIPE } },
	{ "sendfile", { WRITE_ERRORS, EOVERFLOW, ESPIPE, ENOSYS } },
	{ "splice", { EAGAIN, EBADF, EINVAL, ESPIPE, EPIPE, ENOSYS } },
	{ "splice-to-file", { WRITE_ERRORS, ESPIPE, ENOSYS } },
	{ "splice-direct", { WRITE_ERRORS } },
	{ "process_vm_readv", { EFAULT, EINVAL, EPERM, ESRCH, ENOSYS } },
	{ "lseek", { EBADF, EINVAL, EOVERFLOW, ESPIPE } },
	{ "fallocate", { EBADF, EFBIG, EINVAL, ENODEV, ENOSYS, EOPNOTSUPP, EPERM, EROFS, ETXTBSY } },
	{ "ftruncate", { EBADF, EFBIG, EINVAL, EPERM, EROFS, ETXTBSY } },
	{ "shutdown", { EBADF, ENOTCONN } },
	{ "fsync", { EBADF, EINVAL, EROFS, ESTALE } },
	{ "fchmod", { EBADF, EPERM, EROFS, EOPNOTSUPP } },
	{ "fstat", { EBADF, EOVERFLOW, ESTALE } },
	{ "fstatat", { PATH_ERRORS, EOVERFLOW } },
	{ "statx", { EACCES, EBADF, EINVAL, ESTALE } },
	{ "fstatfs", { EBADF, ENOSYS, EOVERFLOW, ESTALE } },
	{ "faccessat", { PATH_ERRORS, EINVAL } },
	{ "mkdirat", { PATH_ERRORS, EMLINK } },
	{ "unlinkat", { PATH_ERRORS, EBUSY, EISDIR } },
	{ "renameat", { PATH_ERRORS, EBUSY, EISDIR, EMLINK, EXDEV } },
	{ "openat", { PATH_ERRORS, EAGAIN, EINVAL, EMFILE, ENFILE, ENXIO, EOVERFLOW, ETXTBSY } },
	{ "fcntl", { EACCES, EAGAIN, EBADF, EBUSY, EINVAL, EMFILE, ENOLCK, EPERM } },
	{ "readahead", { EBADF, EINVAL } },
	{ "pipe2", { EMFILE, ENFILE } },
	{ "pidfd_open", { EMFILE, ENFILE, ENOSYS } },
	{ "vmsplice", { EBADF, EINVAL, ENOSYS, EPERM } },
};

static int choose_error(const char *call)
{
	int errors[32], count = sizeof(common_errors) / sizeof(*common_errors);
	memcpy(errors, common_errors, sizeof(common_errors));
	for (size_t i = 0; i < sizeof(own_errors) / sizeof(*own_errors); i++)
		if (strcmp(own_errors[i].call, call) == 0)
			for (const int *error = own_errors[i].errors; *error; error++)
				errors[count++] = *error;

	int error = strtol(kind, NULL, 10);
	if (strncmp(kind, "draw:", 5) == 0)
		error = errors[strtol(kind + 5, NULL, 10) % count];
	snprintf(last_fault, LAST_FAULT_BYTES, "%s %d %d", call, error, count);
	return error;
}

static __attribute__((constructor)) void set_up(void)
{
	const char *path = getenv("FAULT_COUNTER"), *at = getenv("FAULT_AT");
	kind = getenv("FAULT_KIND");
	only_call = getenv("FAULT_CALL");
	if (!path || !at || !kind || strstr(program_invocation_short_name, "tracer"))
		return;

	int fd = syscall(SYS_openat, AT_FDCWD, path, O_RDWR);
	counter = mmap(NULL, sizeof(*counter) + LAST_FAULT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	last_fault = (char *)(counter + 1);
	chosen = strtol(at, NULL, 10);
}

/* Says whether the call is to fail. length is NULL for a call that has no count to shorten. */
static bool strikes(const char *call, size_t *length)
{
	/* It only marks the moment of the release. */
	if (!only_call && strcmp(call, "dup2") == 0)
		return false;
	if (!counter || (only_call && strcmp(only_call, call) != 0) || (++*counter != chosen && chosen != 0))
		return false;

	if (strcmp(kind, "kill") == 0) {
		kill(0, SIGKILL);
	} else if (strcmp(kind, "stop") == 0) {
		raise(SIGSTOP);
	} else if (strcmp(kind, "short") != 0) {
		errno = choose_error(call);
		return true;
	} else if (length && *length > 1) {
		*length = *length / 3 + 1;
	}
	return false;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses)
static const char *splice_name(int to, const loff_t *to_at)
{
	if (!to_at)
		return "splice";
	bool is_direct = syscall(SYS_fcntl, to, F_GETFL) & O_DIRECT;
	return is_direct && only_call && strcmp(only_call, "splice-direct") == 0 ? only_call : "splice-to-file";
}

#define WRAP(type, name, label, length, parameters, ...)                              \
	type name parameters                                                          \
	{                                                                             \
		type(*real) parameters = (type(*) parameters)dlsym(RTLD_NEXT, #name); \
		return strikes(label, length) ? -1 : real(__VA_ARGS__);               \
	}

WRAP(ssize_t, read, "read", &n, (int fd, void *p, size_t n), fd, p, n)
WRAP(ssize_t, write, "write", &n, (int fd, const void *p, size_t n), fd, p, n)
WRAP(ssize_t, pread64, "pread", &n, (int fd, void *p, size_t n, off_t at), fd, p, n, at)
WRAP(ssize_t, pwrite64, "pwrite", &n, (int fd, const void *p, size_t n, off_t at), fd, p, n, at)
WRAP(ssize_t, sendfile64, "sendfile", &n, (int to, int from, off_t *at, size_t n), to, from, at, n)
WRAP(ssize_t, splice, splice_name(to, to_at), &n,
     (int from, loff_t *at, int to, loff_t *to_at, size_t n, unsigned flags), from, at, to, to_at, n, flags)
WRAP(ssize_t, process_vm_readv, "process_vm_readv", NULL,
     (pid_t pid, const struct iovec *l, unsigned long ln, const struct iovec *r, unsigned long rn, unsigned long f),
     pid, l, ln, r, rn, f)
WRAP(ssize_t, vmsplice, "vmsplice", NULL, (int fd, const struct iovec *v, size_t n, unsigned f), fd, v, n, f)
WRAP(off_t, lseek64, "lseek", NULL, (int fd, off_t at, int whence), fd, at, whence)
WRAP(int, fallocate64, "fallocate", NULL, (int fd, int mode, off_t at, off_t n), fd, mode, at, n)
WRAP(int, shutdown, "shutdown", NULL, (int fd, int how), fd, how)
WRAP(int, ftruncate64, "ftruncate", NULL, (int fd, off_t n), fd, n)
WRAP(int, fsync, "fsync", NULL, (int fd), fd)
WRAP(int, fchmod, "fchmod", NULL, (int fd, mode_t mode), fd, mode)
WRAP(int, fstat64, "fstat", NULL, (int fd, struct stat64 *st), fd, st)
WRAP(int, fstatat64, "fstatat", NULL, (int fd, const char *p, struct stat64 *st, int flags), fd, p, st, flags)
WRAP(int, statx, "statx", NULL, (int fd, const char *p, int flags, unsigned mask, struct statx *st), fd, p, flags, mask,
     st)
WRAP(int, fstatfs64, "fstatfs", NULL, (int fd, struct statfs64 *fs), fd, fs)
WRAP(int, faccessat, "faccessat", NULL, (int fd, const char *p, int mode, int flags), fd, p, mode, flags)
WRAP(int, mkdirat, "mkdirat", NULL, (int fd, const char *p, mode_t mode), fd, p, mode)
WRAP(int, unlinkat, "unlinkat", NULL, (int fd, const char *p, int flags), fd, p, flags)
WRAP(int, renameat, "renameat", NULL, (int fd, const char *p, int to_fd, const char *to), fd, p, to_fd, to)
WRAP(ssize_t, readahead, "readahead", NULL, (int fd, off64_t at, size_t n), fd, at, n)
WRAP(int, accept4, "accept4", NULL, (int fd, __SOCKADDR_ARG from, socklen_t *n, int flags), fd, from, n, flags)
WRAP(int, dup2, "dup2", NULL, (int from, int to), from, to)
WRAP(int, pipe2, "pipe2", NULL, (int ends[2], int flags), ends, flags)

WRAP(int, sched_setscheduler, "sched_setscheduler", NULL, (pid_t pid, int policy, const struct sched_param *p), pid,
     policy, p)

/* These calls have no function of their own. */
long syscall(long number, ...)
{
	long words[6];
	va_list more;
	va_start(more, number);
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(more, long);
	va_end(more);

	/* The storer's filter would deny it the signal. */
	if (number == SYS_seccomp && counter && (strcmp(kind, "kill") == 0 || strcmp(kind, "stop") == 0))
		return 0;
	if (number == SYS_pidfd_open && strikes("pidfd_open", NULL))
		return -1;
	long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
	return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

int openat64(int fd, const char *path, int flags, ...)
{
	va_list more;
	va_start(more, flags);
	mode_t mode = va_arg(more, mode_t);
	va_end(more);
	return strikes("openat", NULL) ? -1 : syscall(SYS_openat, fd, path, flags, mode);
}

int fcntl64(int fd, int command, ...)
{
	va_list more;
	va_start(more, command);
	struct flock *argument = va_arg(more, struct flock *);
	va_end(more);
	return strikes("fcntl", NULL) ? -1 : syscall(SYS_fcntl, fd, command, argument);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses)
