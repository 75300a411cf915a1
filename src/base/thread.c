/* Threads, and the signal that interrupts a thread's wait. */
#include "base/thread.h"

#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>

#include "base/clock.h"

/* Of ioprio_set(2), for which the C library has no header. */
#define IOPRIO_OF_THREAD 1
#define IOPRIO_IDLE (3 << 13)

struct call {
	void *(*function)(void *);
	void *argument;
};

int thread_start(pthread_t *ret, void *(*function)(void *), void *argument)
{
	sigset_t all, old;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	int error = pthread_create(ret, NULL, function, argument);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return -error;
}

void threads_run(unsigned count, void *(*function)(void *), void *argument)
{
	pthread_t threads[16];
	unsigned started = 0;
	while (started + 1 < MIN(count, COUNT(threads)) && thread_start(&threads[started], function, argument) >= 0)
		started++;
	function(argument);
	while (started > 0)
		pthread_join(threads[--started], NULL);
}

static void *call_when_idle(void *argument)
{
	const struct call *call = argument;
	sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){ 0 });
	syscall(SYS_ioprio_set, IOPRIO_OF_THREAD, 0, IOPRIO_IDLE);
	return call->function(call->argument);
}

void thread_run_idle(void *(*function)(void *), void *argument)
{
	/* It takes a thread, because there is no way back to normal priority without a capability. */
	pthread_t thread;
	struct call call = { .function = function, .argument = argument };
	if (thread_start(&thread, call_when_idle, &call) >= 0)
		pthread_join(thread, NULL);
	else
		function(argument);
}

unsigned threads_available(unsigned limit)
{
	cpu_set_t cpus;
	if (sched_getaffinity(0, sizeof(cpus), &cpus) < 0)
		return limit;
	return MIN((unsigned)CPU_COUNT(&cpus), limit);
}

static void do_nothing(int signal_number)
{
	(void)signal_number;
}

void signal_only_interrupts(int signal_number)
{
	sigaction(signal_number, &(struct sigaction){ .sa_handler = do_nothing }, NULL);
}
