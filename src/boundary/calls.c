/*
 * The system calls of a confined program. Any other fails with ENOSYS and does not kill, so a libc that is newer than
 * this list falls back on the call that it used before.
 *
 * The filter is a plain row of comparisons. libseccomp would make the same, but loading and running it takes half a
 * millisecond, during which a crashed process is held.
 */
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/quota.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/arch.h"
#include "base/io.h"
#include "boundary/calls.h"

#define MAX_INSTRUCTIONS 256
#define LOAD(offset) ((struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset))
#define SKIP_UNLESS(value, count) ((struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count))
#define RETURN(action) ((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action))

/* Its own memory and threads, and the descriptors that it has. */
static const int of_all[] = {
	SYS_read,       SYS_pread64,         SYS_write,        SYS_pwrite64,       SYS_recvmsg,           SYS_close,
	SYS_lseek,      SYS_fstat,           SYS_newfstatat,   SYS_fstatfs,        SYS_ftruncate,         SYS_brk,
	SYS_mmap,       SYS_mremap,          SYS_munmap,       SYS_mprotect,       SYS_madvise,           SYS_futex,
	SYS_rseq,       SYS_set_robust_list, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_sched_getaffinity, SYS_exit,
	SYS_exit_group, SYS_clock_gettime,
};

static const int of_storer[] = {
	SYS_splice,    SYS_fallocate, SYS_fsync,           SYS_syncfs,          SYS_fadvise64, SYS_renameat,
	SYS_unlinkat,  SYS_mkdirat,   SYS_faccessat,       SYS_faccessat2,      SYS_statx,     SYS_getdents64,
	SYS_fgetxattr, SYS_ppoll,     SYS_clock_nanosleep, SYS_restart_syscall, SYS_getpid,    SYS_getuid,
	SYS_geteuid,   SYS_getegid,   SYS_uname,
#ifdef SYS_poll
	SYS_poll,
#endif
};

static const int of_reader[] = { SYS_sendmsg, SYS_sendfile, SYS_vmsplice, SYS_readahead };

static const int of_tracer[] = {
	SYS_memfd_create, SYS_readlinkat, SYS_faccessat, SYS_faccessat2, SYS_statx,
	SYS_getcwd,       SYS_getrandom,  SYS_dup,       SYS_getpid,     SYS_sysinfo,
#ifdef SYS_readlink /* arm64 has only the newer forms */
	SYS_readlink,     SYS_access,
#endif
};

static const int of_courier[] = {
	SYS_getdents64, SYS_connect,      SYS_sendto,          SYS_sendmmsg,    SYS_recvfrom,    SYS_setsockopt,
	SYS_getsockopt, SYS_socketpair,   SYS_shutdown,        SYS_getsockname, SYS_getpeername, SYS_ppoll,
	SYS_pipe2,      SYS_eventfd2,     SYS_uname,           SYS_getuid,      SYS_geteuid,     SYS_getgid,
	SYS_getegid,    SYS_rt_sigreturn, SYS_clock_nanosleep, SYS_getrusage,   SYS_writev,      SYS_restart_syscall,
#ifdef SYS_poll
	SYS_poll,
#endif
};

/* A call that is allowed only if some bits of one argument's lower half have this value. */
struct narrow_call {
	unsigned programs;
	int call;
	unsigned argument;
	uint32_t mask, value;
};

static const struct narrow_call narrow_calls[] = {
	{ CALLS_OF_READER | CALLS_OF_STORER, SYS_clone, 0, CLONE_THREAD, CLONE_THREAD },

	/* Its socket to the journal could send to any other address. */
	{ CALLS_OF_STORER, SYS_sendmsg, 0, UINT32_MAX, STDIN_FILENO },
	{ CALLS_OF_STORER, SYS_openat, 3, S_ISUID | S_ISGID, 0 },
	/* These need no right to write. The files from outside the store have higher numbers, which it cannot change.
	 */
	{ CALLS_OF_STORER, SYS_fsetxattr, 0, ~(FIRST_FOREIGN_FD - 1U), 0 },
	{ CALLS_OF_STORER, SYS_utimensat, 0, ~(FIRST_FOREIGN_FD - 1U), 0 },
	{ CALLS_OF_STORER, SYS_fcntl, 1, UINT32_MAX, F_OFD_GETLK },
	{ CALLS_OF_STORER, SYS_fcntl, 1, UINT32_MAX, F_OFD_SETLK },
	{ CALLS_OF_STORER, SYS_fcntl, 1, UINT32_MAX, F_GETFL },
	{ CALLS_OF_STORER, SYS_fcntl, 1, UINT32_MAX, F_SETFD },
	{ CALLS_OF_STORER, SYS_quotactl_fd, 1, ~(unsigned)SUBCMDMASK, (unsigned)Q_GETQUOTA << SUBCMDSHIFT },

	/* Other commands lock files, and have signals sent to other processes. */
	{ CALLS_OF_READER, SYS_fcntl, 1, UINT32_MAX, F_DUPFD_CLOEXEC },
	{ CALLS_OF_READER, SYS_fcntl, 1, UINT32_MAX, F_SETPIPE_SZ },
	{ CALLS_OF_TRACER, SYS_fcntl, 1, UINT32_MAX, F_GETFD },
	{ CALLS_OF_TRACER, SYS_fcntl, 1, UINT32_MAX, F_SETFD },
	{ CALLS_OF_TRACER, SYS_fcntl, 1, UINT32_MAX, F_GETFL },
	{ CALLS_OF_COURIER, SYS_openat, 2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY },
	{ CALLS_OF_COURIER, SYS_fcntl, 1, UINT32_MAX, F_SETFL },
	{ CALLS_OF_COURIER, SYS_ioctl, 1, UINT32_MAX, FIONREAD },
	{ CALLS_OF_COURIER, SYS_socket, 0, UINT32_MAX, AF_INET },
	{ CALLS_OF_COURIER, SYS_socket, 0, UINT32_MAX, AF_INET6 },
};

struct filter {
	struct sock_filter instructions[MAX_INSTRUCTIONS];
	unsigned short count;
};

static void add(struct filter *filter, struct sock_filter instruction)
{
	assert(filter->count < MAX_INSTRUCTIONS);
	filter->instructions[filter->count++] = instruction;
}

/* Both expect the call's number to be loaded, and leave it so. */
static void allow_all(struct filter *filter, const int *calls, size_t count)
{
	FOREACH_N(call, calls, count) {
		add(filter, SKIP_UNLESS(*call, 1));
		add(filter, RETURN(SECCOMP_RET_ALLOW));
	}
}

static void allow_narrowly(struct filter *filter, const struct narrow_call *narrow)
{
	add(filter, SKIP_UNLESS(narrow->call, 5));
	add(filter, LOAD(offsetof(struct seccomp_data, args) + narrow->argument * sizeof(uint64_t)));
	add(filter, (struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND | BPF_K, narrow->mask));
	add(filter, SKIP_UNLESS(narrow->value, 1));
	add(filter, RETURN(SECCOMP_RET_ALLOW));
	add(filter, LOAD(offsetof(struct seccomp_data, nr)));
}

int calls_limit(unsigned calls)
{
	_Static_assert(sizeof(long) == sizeof(uint64_t) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
	               "the lists and the filter are for 64-bit little-endian machines");

	/* The calls of 32-bit programs have other numbers, and any program can make them. */
	struct filter filter = { 0 };
	uint32_t own_calls = architecture_of_machine()->machine | __AUDIT_ARCH_64BIT | __AUDIT_ARCH_LE;
	add(&filter, LOAD(offsetof(struct seccomp_data, arch)));
	add(&filter, (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, own_calls, 1, 0));
	add(&filter, RETURN(SECCOMP_RET_KILL_PROCESS));

	add(&filter, LOAD(offsetof(struct seccomp_data, nr)));
	allow_all(&filter, of_all, COUNT(of_all));
	if (calls & CALLS_OF_STORER)
		allow_all(&filter, of_storer, COUNT(of_storer));
	if (calls & CALLS_OF_READER)
		allow_all(&filter, of_reader, COUNT(of_reader));
	if (calls & CALLS_OF_TRACER)
		allow_all(&filter, of_tracer, COUNT(of_tracer));
	if (calls & CALLS_OF_COURIER)
		allow_all(&filter, of_courier, COUNT(of_courier));
	FOREACH(narrow, narrow_calls)
		if (calls & narrow->programs)
			allow_narrowly(&filter, narrow);
	add(&filter, RETURN(SECCOMP_RET_ERRNO | ENOSYS));

	/* Without the flag, a kernel before 5.16 turns on a speculation defence that slows every store. */
	struct sock_fprog program = { .len = filter.count, .filter = filter.instructions };
	if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program) < 0)
		return last_error();
	return 0;
}

int landlock_start(void)
{
	/* All that the first Landlock, of Linux 5.13, can forbid. */
	struct landlock_ruleset_attr handled = { .handled_access_fs = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1 };
	return syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
}

void landlock_allow(int rules_fd, int fd, uint64_t access)
{
	struct landlock_path_beneath_attr rule = { .allowed_access = access, .parent_fd = fd };
	syscall(SYS_landlock_add_rule, rules_fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

int landlock_enforce(int rules_fd)
{
	if (rules_fd >= 0 && syscall(SYS_landlock_restrict_self, rules_fd, 0) < 0)
		return last_error();
	return 0;
}
