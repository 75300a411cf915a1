/* deaths HOW: dies in one of the ways that programs in C do. The tests build it with several compilers. */
#undef NDEBUG
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define FOLDED static inline __attribute__((always_inline))
#define MADVISE_GUARD 102

static volatile int work;
static int *volatile stray = (int *)0x4240;

// NOLINTBEGIN: these are bugs on purpose.
APART static void check_level(int level)
{
	assert(level > 100);
	work++;
}

APART static void drop_twice(void)
{
	char *volatile block = malloc(24);
	free(block);
	free(block);
	work++;
}

APART static void quit_here(void)
{
	if (work < 10)
		abort();
}

APART static void quit_there(void)
{
	if (work < 20)
		abort();
}

APART static void copy_to_nowhere(void)
{
	memcpy(stray, "sixty-four bytes, which are too many for a compiler to copy inline", 64 + work);
	work++;
}

FOLDED void fetch_bit(void)
{
	work = *stray;
}

FOLDED void fetch_byte(void)
{
	fetch_bit();
	work++;
}

APART static void fetch_page(void)
{
	fetch_byte();
	work++;
}

APART static void store_stray(void)
{
	stray[2] = 1;
	work++;
}

APART static void divide(void)
{
	work = 7 / work + getpid() / work;
}

APART static int dig(const volatile char *outer)
{
	volatile char room[200] = { outer[0] };
	return dig(room) + room[1];
}
// NOLINTEND

static void raise_again(int number)
{
	signal(number, SIG_DFL);
	raise(number);
}

static void give_up(int number)
{
	(void)number;
	abort();
}

static void kill_again(int number, siginfo_t *info, void *context)
{
	(void)info, (void)context;
	kill(getpid(), number);
	for (;;)
		pause();
}

static void check_on_signal(int number)
{
	check_level(number);
	work++;
}

APART static void *sleep_on(void *name)
{
	if (name)
		prctl(PR_SET_NAME, name);
	work++;
	for (;;)
		pause();
	return NULL;
}

static void *dig_in_thread(void *unused)
{
	work = dig((char[]){ 0 });
	return unused;
}

static void *store_in_thread(void *unused)
{
	store_stray();
	return unused;
}

static void run_in_thread(void *(*function)(void *), const pthread_attr_t *attributes)
{
	pthread_t thread;
	pthread_create(&thread, attributes, function, NULL);
	pthread_join(thread, NULL);
}

/*
 * The guard lies inside the stack's own mapping, as glibc 2.42 makes it. Before Linux 6.13 it is a mapping of
 * its own.
 */
static void overflow_into_guard(void)
{
	size_t bytes = 1 << 19;
	char *stack = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (madvise(stack, 4096, MADVISE_GUARD) < 0)
		mprotect(stack, 4096, PROT_NONE);
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, stack, bytes);
	run_in_thread(dig_in_thread, &attributes);
}

static void start_sleepers(int count, char *name)
{
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 1 << 16);
	for (int i = 0; i < count; i++)
		pthread_create(&(pthread_t){ 0 }, &attributes, sleep_on, name);
	usleep(300000);
}

static void set_handler(const char *how)
{
	if (strcmp(how, "raise-again") == 0)
		signal(SIGSEGV, raise_again);
	if (strcmp(how, "give-up") == 0)
		signal(SIGSEGV, give_up);
	if (strcmp(how, "kill-again") == 0) {
		struct sigaction action = { .sa_sigaction = kill_again, .sa_flags = SA_SIGINFO | SA_RESETHAND };
		sigaction(SIGSEGV, &action, NULL);
		run_in_thread(store_in_thread, NULL);
	}
	if (strcmp(how, "in-handler") == 0) {
		signal(SIGTERM, check_on_signal);
		raise(SIGTERM);
	}
}

int main(int argc, char **argv)
{
	const char *how = argv[argc - 1];
	printf("%d 0\n", getpid());
	fflush(stdout);
	set_handler(how);

	if (strcmp(how, "assert") == 0)
		check_level(argc);
	if (strcmp(how, "double-free") == 0)
		drop_twice();
	if (strcmp(how, "here") == 0)
		quit_here();
	if (strcmp(how, "there") == 0)
		quit_there();
	if (strcmp(how, "copy") == 0)
		copy_to_nowhere();
	if (strcmp(how, "inlined") == 0)
		fetch_page();
	if (strcmp(how, "divide") == 0)
		divide();
	if (strcmp(how, "guard") == 0)
		overflow_into_guard();
	if (strcmp(how, "sleep") == 0)
		sleep_on(NULL);
	if (strcmp(how, "crowd") == 0)
		start_sleepers(12000, NULL);
	if (strcmp(how, "named") == 0) {
		start_sleepers(1, (char *)"mail-sender");
		start_sleepers(1, (char *)"disk-checker");
	}
	store_stray();
	return work;
}
