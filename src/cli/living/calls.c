/* Reads and changes a thread's registers. */
#include "cli/living/calls.h"

#include <elf.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "base/io.h"
#include "base/text.h"

#ifdef __x86_64__
#define STAT_LAST_CPU 39

static bool is_timed_epoll(uint64_t number, uint64_t fourth_argument)
{
	return (number == SYS_epoll_wait || number == SYS_epoll_pwait) && (int)fourth_argument > 0;
}

/* By the clock of the thread's CPU; 0 if the kernel does not tell. */
static double read_last_run_msec(pid_t tid)
{
	AUTO_FREE char *path = text_format("/proc/%d/sched", tid), *text = NULL;
	read_text_at(AT_FDCWD, path, 16 * KIB, &text);
	return strtod(text_after(text_field(text, "se.exec_start") ?: "", ":") ?: "", NULL);
}

uint64_t call_time_in_epoll(pid_t tid)
{
	AUTO_FREE char *path = text_format("/proc/%d/task/%d/syscall", tid, tid), *line = read_line_at(AT_FDCWD, path);
	uint64_t number, limit;
	if (sscanf(line ?: "", "%" SCNu64 " %*s %*s %*s %" SCNx64, &number, &limit) != 2 ||
	    !is_timed_epoll(number, limit))
		return UNKNOWN;

	/* Each CPU has a clock of its own, which we can read only by running there. */
	text_set(&path, "/proc/%d/task/%d/stat", tid, tid);
	AUTO_FREE char *cpu = read_stat_from(AT_FDCWD, path, STAT_LAST_CPU);
	cpu_set_t allowed, its = { 0 };
	CPU_SET(strtoul(cpu, NULL, 10), &its);
	if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0 || sched_setaffinity(0, sizeof(its), &its) < 0)
		return UNKNOWN;
	double now_msec = read_last_run_msec(gettid()), then_msec = read_last_run_msec(tid);
	sched_setaffinity(0, sizeof(allowed), &allowed);
	if (then_msec == 0)
		return UNKNOWN;
	return (uint64_t)(MAX(now_msec - then_msec, 0.0) * MSEC);
}

static bool waits_without_limit(const struct user_regs_struct *registers)
{
	switch (registers->orig_rax) {
	case SYS_epoll_wait:
	case SYS_epoll_pwait:
		return (int)registers->r10 < 0;
	case SYS_epoll_pwait2:
	case SYS_semtimedop:
		return registers->r10 == 0;
	case SYS_rt_sigtimedwait:
		return registers->rdx == 0;
	case SYS_io_getevents:
		return registers->r8 == 0;
	case SYS_semop:
		return true;
	default:
		return false;
	}
}

void call_hide_stop(pid_t tid, uint64_t waited_usec)
{
	/* With this result the kernel makes the call again, unless a signal's handler runs, as it does for poll(). */
	static const long long restart_unless_handled = -514;

	struct user_regs_struct registers;
	if (ptrace(PTRACE_GETREGS, tid, NULL, &registers) < 0 || (long long)registers.rax != -EINTR)
		return;
	if (waited_usec != UNKNOWN && is_timed_epoll(registers.orig_rax, registers.r10))
		registers.r10 = MAX(sub_or_zero((uint32_t)registers.r10, waited_usec / MSEC), 1U);
	else if (!waits_without_limit(&registers))
		return;
	registers.rax = restart_unless_handled;
	ptrace(PTRACE_SETREGS, tid, NULL, &registers);
}

void call_skip(pid_t tid, long result)
{
	ptrace(PTRACE_POKEUSER, tid, offsetof(struct user_regs_struct, orig_rax), -1L);
	ptrace(PTRACE_POKEUSER, tid, offsetof(struct user_regs_struct, rax), result);
}
#else
uint64_t call_time_in_epoll(pid_t tid)
{
	(void)tid;
	return UNKNOWN;
}

void call_hide_stop(pid_t tid, uint64_t waited_usec)
{
	(void)tid;
	(void)waited_usec;
}

void call_skip(pid_t tid, long result)
{
	ptrace(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &(struct iovec){ &(int){ -1 }, sizeof(int) });
	ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &(struct iovec){ &result, sizeof(result) });
}
#endif
