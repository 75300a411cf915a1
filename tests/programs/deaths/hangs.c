/* hangs HOW [MIB]: gets into a state for a snapshot, and then prints its PID and what a test needs to know of it. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

pthread_mutex_t left_lock, right_lock;
char *volatile heap, *volatile secret;
static pthread_barrier_t both_hold_one;
static volatile int tids[2];
static volatile long signals_taken;

static int own_tid(void)
{
	return (int)syscall(SYS_gettid);
}

APART static void *go_right(void *unused)
{
	tids[0] = own_tid();
	pthread_mutex_lock(&left_lock);
	pthread_barrier_wait(&both_hold_one);
	pthread_mutex_lock(&right_lock);
	return unused;
}

APART static void *go_left(void *unused)
{
	tids[1] = own_tid();
	pthread_mutex_lock(&right_lock);
	pthread_barrier_wait(&both_hold_one);
	pthread_mutex_lock(&left_lock);
	return unused;
}

APART static void *keep_right(void *unused)
{
	tids[1] = own_tid();
	pthread_mutex_lock(&right_lock);
	pthread_barrier_wait(&both_hold_one);
	while (pause() < 0)
		continue;
	return unused;
}

APART static void *go_left_for_a_while(void *unused)
{
	tids[1] = own_tid();
	pthread_mutex_lock(&right_lock);
	pthread_barrier_wait(&both_hold_one);
	pthread_mutex_timedlock(&left_lock, &(struct timespec){ .tv_sec = time(NULL) + 3600 });
	return unused;
}

APART static void *lock_twice(void *unused)
{
	tids[0] = own_tid();
	pthread_mutex_lock(&left_lock);
	pthread_mutex_lock(&left_lock);
	return unused;
}

/* Until its child ends, no signal but SIGKILL wakes it. */
APART static void *wait_for_vfork(void *unused)
{
	// NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork)
	if (vfork() == 0)
		_exit(read(STDIN_FILENO, &(char){ 0 }, 1) < 0); // NOLINT(clang-analyzer-unix.Vfork)
	return unused;
}

APART static void *wait_for_events(void *unused)
{
	epoll_wait(epoll_create1(0), &(struct epoll_event){ 0 }, 1, -1);
	_exit(errno);
	return unused;
}

APART static void *spin(void *unused)
{
	while (tids[0] >= 0)
		continue;
	return unused;
}

static void *end_at_once(void *unused)
{
	return unused;
}

static void *start_threads(void *unused)
{
	for (pthread_t thread; pthread_create(&thread, NULL, end_at_once, NULL) == 0;)
		pthread_join(thread, NULL);
	return unused;
}

static void take_signal(int number)
{
	signals_taken += number != 0;
}

/* Each is taken before the call returns, unless a tracer has dropped it. */
static void *signal_itself(void *unused)
{
	signal(SIGRTMIN, take_signal);
	for (long sent = 1; raise(SIGRTMIN) == 0; sent++)
		if (signals_taken != sent)
			_exit(EXIT_FAILURE);
	return unused;
}

static void make_mutexes(const char *how)
{
	pthread_mutexattr_t attributes;
	pthread_mutexattr_init(&attributes);
	if (strcmp(how, "robust") == 0)
		pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	if (strcmp(how, "recursive") == 0)
		pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
	pthread_mutex_init(&left_lock, &attributes);
	pthread_mutex_init(&right_lock, &attributes);
	pthread_barrier_init(&both_hold_one, NULL, 2);
}

/* The secret is in the program's file only in lower case. */
static void fill_memory(size_t bytes)
{
	heap = memset(malloc(bytes), 'h', bytes);
	secret = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise(secret, 4096, MADV_DONTDUMP);
	for (int i = 0; i < 16; i++)
		secret[i] = (char)("neverxinxaxdumpx"[i] - ' ');
}

/* For the benchmark: prints each pause that is longer than all before it. */
static void watch_pauses(void)
{
	double last = 0, longest = 0;
	for (struct timespec now; clock_gettime(CLOCK_MONOTONIC, &now) == 0; usleep(100)) {
		double seconds = (double)now.tv_sec + (double)now.tv_nsec / 1e9;
		if (last > 0 && seconds - last > longest) {
			longest = seconds - last;
			dprintf(STDOUT_FILENO, "%f\n", longest);
		}
		last = seconds;
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *how;
		void *(*threads[2])(void *);
	} states[] = {
		{ "deadlock", { go_right, go_left } },
		{ "robust", { go_right, go_left } },
		{ "recursive", { go_right, go_left } },
		{ "orphaned", { go_right, go_left } },
		{ "pauses", { go_right, go_left } },
		{ "blocked", { go_right, keep_right } },
		{ "timed", { go_right, go_left_for_a_while } },
		{ "twice", { lock_twice } },
		{ "stuck", { wait_for_vfork, spin } },
		{ "epoll", { wait_for_events } },
		{ "busy", { start_threads, signal_itself } },
	};

	const char *how = argc > 1 ? argv[1] : "";
	make_mutexes(how);
	fill_memory((argc > 2 ? strtoul(argv[2], NULL, 10) : 1) << 20);
	for (size_t i = 0; i < sizeof(states) / sizeof(*states); i++)
		for (int k = 0; k < 2 && strcmp(how, states[i].how) == 0 && states[i].threads[k]; k++)
			pthread_create(&(pthread_t){ 0 }, NULL, states[i].threads[k], NULL);
	usleep(200000);
	dprintf(STDOUT_FILENO, "%d %d %d\n", getpid(), tids[0], tids[1]);

	if (strcmp(how, "orphaned") == 0)
		pthread_exit(NULL);
	if (strcmp(how, "pauses") == 0)
		watch_pauses();
	for (;;)
		pause();
}
