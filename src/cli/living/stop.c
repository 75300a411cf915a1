/* Stops every thread of a process. */
#include <sys/ptrace.h>

#include "base/clock.h"
#include "base/io.h"
#include "cli/living/calls.h"
#include "cli/living/living.h"

/* A thread stops as soon as it gets a CPU. One that sleeps in the kernel and cannot be woken may never do so. */
#define PATIENCE_USEC SEC
#define PATIENCE_FOR_SLEEPER_USEC (10 * MSEC)
#define LOOK_EVERY_USEC 50

static bool has_ended(const struct process *process, pid_t tid)
{
	return strchr("ZX", process_thread_state(process, tid));
}

static int interrupt(pid_t tid)
{
	if (ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) >= 0)
		return 0;
	if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) < 0 || ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) < 0)
		return last_error();
	return 0;
}

static int by_tid(const void *a, const void *b)
{
	return compare_u64(((const struct living_thread *)a)->tid, ((const struct living_thread *)b)->tid);
}

/* Adds those that are not known yet. */
static int interrupt_threads(struct living *living)
{
	size_t known_count = living->thread_count;
	AUTO_DIR DIR *tasks = dir_open(living->process.dir_fd, "task");
	for (const char *name; (name = dir_next(tasks));) {
		struct living_thread thread = { .tid = strtol(name, NULL, 10) };
		if (known_count > 0 && bsearch(&thread, living->threads, known_count, sizeof(thread), by_tid))
			continue;
		thread.waited_usec = call_time_in_epoll(thread.tid);
		int r = interrupt(thread.tid);
		if (r >= 0)
			*APPEND(living->threads, living->thread_count) = thread;
		else if (!has_ended(&living->process, thread.tid))
			return r;
	}
	return 0;
}

/* ptrace answers only for a thread that has stopped. */
static bool await_stop(const struct process *process, pid_t tid, uint64_t start_usec)
{
	for (;;) {
		if (ptrace(PTRACE_GETEVENTMSG, tid, NULL, &(unsigned long){ 0 }) >= 0)
			return true;
		char state = process_thread_state(process, tid);
		uint64_t waited_usec = clock_monotonic() - start_usec;
		if (strchr("ZX", state) || waited_usec > PATIENCE_USEC ||
		    (state == 'D' && waited_usec > PATIENCE_FOR_SLEEPER_USEC))
			return false;
		clock_sleep(LOOK_EVERY_USEC);
	}
}

/* A thread may start another until it has stopped, so the list is read until it has no new one. */
static int stop_threads(struct living *living)
{
	for (;;) {
		size_t known_count = living->thread_count;
		int r = interrupt_threads(living);
		if (r < 0 || living->thread_count == known_count)
			return r;

		uint64_t start_usec = clock_monotonic();
		FOREACH_N(thread, living->threads + known_count, living->thread_count - known_count) {
			thread->is_stopped = await_stop(&living->process, thread->tid, start_usec);
			if (thread->is_stopped)
				call_hide_stop(thread->tid, thread->waited_usec);
		}
		qsort(living->threads, living->thread_count, sizeof(*living->threads), by_tid);
	}
}

void living_renew_timed_waits(const struct process *process)
{
	AUTO_DIR DIR *tasks = dir_open(process->dir_fd, "task");
	for (const char *name; (name = dir_next(tasks));) {
		pid_t tid = strtol(name, NULL, 10);
		uint64_t waited_usec = call_time_in_epoll(tid);
		if (waited_usec != UNKNOWN && ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) >= 0 &&
		    await_stop(process, tid, clock_monotonic()))
			call_hide_stop(tid, waited_usec);
	}
}

static void drop_ended_threads(struct living *living)
{
	size_t count = 0;
	FOREACH_N(thread, living->threads, living->thread_count)
		if (thread->is_stopped || !has_ended(&living->process, thread->tid))
			living->threads[count++] = *thread;
	living->thread_count = count;
}

static void choose_first_thread(struct living *living, pid_t wanted_tid)
{
	FOREACH_N(thread, living->threads, living->thread_count)
		if (thread->is_stopped && (thread->tid == wanted_tid || !living->threads->is_stopped))
			SWAP(*living->threads, *thread);
}

int living_stop(struct living *ret, pid_t pid, pid_t first_tid)
{
	AUTO(living_free) struct living living = LIVING_NONE;
	AUTO_CLOSE int proc_fd = open_at(AT_FDCWD, "/proc", O_PATH | O_DIRECTORY, 0);
	int r = process_open(&living.process, proc_fd, pid, pid);
	if (r >= 0)
		r = stop_threads(&living);
	if (r < 0)
		return r;
	drop_ended_threads(&living);
	if (living.thread_count == 0)
		return -ESRCH;
	choose_first_thread(&living, first_tid);

	/* The main thread may have ended, and then shows no memory. */
	process_close(&living.process);
	r = process_open(&living.process, proc_fd, pid, living.threads->tid);
	if (r < 0)
		return r;
	living.process.is_living = true;
	living.process.mem_fd = open_at(living.process.dir_fd, "mem", O_RDONLY, 0);
	if (living.process.mem_fd < 0)
		return living.process.mem_fd;

	living.architecture = architecture_of_machine();
	if (process_word_bytes(&living.process) == sizeof(uint32_t))
		living.architecture = architecture_of_32_bit_processes();
	if (living.architecture->register_count == 0)
		return -EPROTONOSUPPORT;
	*ret = TAKE(living, LIVING_NONE);
	return 0;
}

static char *explain_refusal(const char *status)
{
	AUTO_FREE char *scope = read_line_at(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope");
	uint64_t tracer_pid = known_or(text_field_number(status, "TracerPid:"), 0);
	if (!text_field(status, "VmSize:"))
		return text_copy("it is a thread of the kernel, or has ended");
	if (tracer_pid != 0 && tracer_pid != (uint64_t)getpid())
		return text_format("PID %" PRIu64 " is tracing it already, and a process can have only one tracer",
		                   tracer_pid);
	if (geteuid() == 0)
		return text_copy("ptrace is not permitted; in a container, that takes CAP_SYS_PTRACE");
	if (text_field_number(status, "Uid:") != getuid())
		return text_copy("it is another user's process; run this as root");
	if (scope && !streq(scope, "0"))
		return text_format("it is not dumpable, or kernel.yama.ptrace_scope=%s forbids it; run this as root",
		                   scope);
	return text_copy("it is not dumpable, or ptrace is not permitted here; run this as root");
}

char *living_explain(pid_t pid, int error)
{
	AUTO_FREE char *path = text_format("/proc/%d/status", pid), *status = NULL;
	if (read_text_at(AT_FDCWD, path, MIB, &status) < 0)
		return text_copy("there is no such process");
	uint64_t owner_pid = text_field_number(status, "Tgid:");
	if (owner_pid != (uint64_t)pid)
		return text_format("it is a thread of the process %" PRIu64, owner_pid);

	if (error == -EPERM || error == -EACCES || error == -ESRCH)
		return explain_refusal(status);
	if (error == -EPROTONOSUPPORT)
		return text_copy("its architecture is not supported");
	return text_copy(strerror(-error));
}

void living_free(struct living *living)
{
	process_close(&living->process);
	free(living->threads);
	*living = LIVING_NONE;
}
