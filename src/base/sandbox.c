/*
 * Giving up privileges. The filter names what is forbidden rather than what is allowed, and makes a
 * call fail rather than kill: a libc that is newer than this program then cannot cost a core.
 */
#include "base/sandbox.h"

#include <grp.h>
#include <seccomp.h>
#include <sys/socket.h>
#include <sys/syscall.h>

int sandbox_keep_capabilities(uint64_t mask)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct words[2] = { 0 };
	if (syscall(SYS_capget, &header, words) < 0)
		return last_error();

	FOREACH(word, words) {
		word->permitted &= (uint32_t)mask;
		word->effective &= (uint32_t)mask;
		word->inheritable = 0;
		mask >>= 32;
	}
	if (syscall(SYS_capset, &header, words) < 0)
		return last_error();
	return 0;
}

int sandbox_become(uid_t uid, gid_t gid)
{
	if (setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0)
		return last_error();
	return 0;
}

/* Running programs, acting on other processes, and ways around the filter. Capabilities cover the rest. */
static const int never[] = {
	SCMP_SYS(execve),         SCMP_SYS(execveat),
	SCMP_SYS(ptrace),         SCMP_SYS(process_vm_writev),
	SCMP_SYS(pidfd_getfd),    SCMP_SYS(pidfd_send_signal),
	SCMP_SYS(unshare),        SCMP_SYS(setns),
	SCMP_SYS(io_uring_setup), SCMP_SYS(bpf),
	SCMP_SYS(add_key),        SCMP_SYS(keyctl),
	SCMP_SYS(mount),          SCMP_SYS(perf_event_open),
	SCMP_SYS(bind),
};
/* The first argument of each names the target. */
static const int signalling[] = {
	SCMP_SYS(kill), SCMP_SYS(tkill), SCMP_SYS(tgkill), SCMP_SYS(rt_sigqueueinfo), SCMP_SYS(rt_tgsigqueueinfo),
};
static const int peeking[] = { SCMP_SYS(process_vm_readv), SCMP_SYS(userfaultfd) };
static const int writing[] = {
	SCMP_SYS(creat),    SCMP_SYS(openat2),   SCMP_SYS(mkdir),     SCMP_SYS(mkdirat), SCMP_SYS(unlink),
	SCMP_SYS(unlinkat), SCMP_SYS(rename),    SCMP_SYS(renameat),  SCMP_SYS(link),    SCMP_SYS(linkat),
	SCMP_SYS(symlink),  SCMP_SYS(symlinkat), SCMP_SYS(renameat2), SCMP_SYS(mknod),   SCMP_SYS(mknodat),
	SCMP_SYS(truncate), SCMP_SYS(socket),
};

#define DENY SCMP_ACT_ERRNO(EPERM)

static int deny_all(scmp_filter_ctx filter, const int *calls, size_t count)
{
	int r = 0;
	for (size_t i = 0; i < count && r >= 0; i++)
		r = seccomp_rule_add(filter, DENY, calls[i], 0);
	return r;
}

/* UID 0 needs no capability to signal root's processes. The watchdog and abort() signal only their own. */
static int deny_signalling_others(scmp_filter_ctx filter)
{
	int r = 0;
	for (size_t i = 0; i < COUNT(signalling) && r >= 0; i++)
		r = seccomp_rule_add(filter, DENY, signalling[i], 1, SCMP_A0(SCMP_CMP_NE, getpid(), 0));
	return r;
}

static int deny_writing(scmp_filter_ctx filter)
{
	static const unsigned flags[] = { O_WRONLY, O_RDWR, O_CREAT, O_TRUNC };

	int r = deny_all(filter, writing, COUNT(writing));
	FOREACH(flag, flags) {
		if (r >= 0)
			r = seccomp_rule_add(filter, DENY, SCMP_SYS(open), 1,
			                     SCMP_A1(SCMP_CMP_MASKED_EQ, *flag, *flag));
		if (r >= 0)
			r = seccomp_rule_add(filter, DENY, SCMP_SYS(openat), 1,
			                     SCMP_A2(SCMP_CMP_MASKED_EQ, *flag, *flag));
	}
	return r;
}

int sandbox_filter_calls(unsigned allow)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	if (!filter)
		return -EOPNOTSUPP;

	/* Before 5.16 a filter turns on a speculation defence that slows every store. */
	seccomp_attr_set(filter, SCMP_FLTATR_CTL_SSB, 1);
	seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1);

	int r = deny_all(filter, never, COUNT(never));
	if (r >= 0)
		r = deny_signalling_others(filter);
	if (r >= 0 && !(allow & SANDBOX_ALLOW_PEEKING))
		r = deny_all(filter, peeking, COUNT(peeking));
	if (r >= 0 && !(allow & SANDBOX_ALLOW_WRITING))
		r = deny_writing(filter);
	else if (r >= 0 && !(allow & SANDBOX_ALLOW_NETWORK))
		r = seccomp_rule_add(filter, DENY, SCMP_SYS(socket), 1, SCMP_A0(SCMP_CMP_NE, AF_UNIX, 0));
	if (r >= 0)
		r = seccomp_load(filter);
	seccomp_release(filter);
	return r;
}
