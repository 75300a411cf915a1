/*
 * crasher WORD...: takes on some memory, prints "PID HEAP-ADDRESS MONOTONIC-NANOSECONDS", and crashes.
 *
 *   heap=SIZE spread=SIZE random   see heap.h
 *   hugeheap                       the heap is made of transparent huge pages
 *   threads=N                      so many idle threads
 *   how=segv|other|abort|assert|nullcall|overflow|altstack|pause
 *   mainexit                       the main thread exits, and another crashes
 *   wait                           prints its line, and crashes at SIGUSR1
 *   timed                          crashes in a child, and prints the clock again when waitpid() returns
 *   and the words of traits.c
 */
#undef NDEBUG
#include <assert.h>
#include <err.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "heap.h"
#include "traits.h"

#define FRAME __attribute__((noinline, used))

static const char *how = "segv";
static bool waits, wants_huge_heap;
static char *heap_start;
static volatile uintptr_t bad_address = 0x1234;
static pthread_barrier_t started;
static _Atomic pid_t *idle_tids;
static _Atomic unsigned idle_count;

static FRAME void write_through_bad_pointer(void)
{
	*(volatile int *)bad_address = 1;
}

static FRAME void read_through_bad_pointer(void)
{
	printf("%d", *(volatile int *)bad_address);
}

static FRAME void check_invariant(void)
{
	assert(bad_address == 0);
}

static FRAME void call_through_null(void)
{
	((void (*)(void))(bad_address - 0x1234))(); // NOLINT(clang-analyzer-core.CallAndMessage)
}

static int recurse_odd(int depth);

static FRAME int recurse_even(int depth)
{
	volatile char padding[200] = { 1 };
	return bad_address ? recurse_odd(depth + 1) + padding[depth % 200] : 0;
}

static FRAME int recurse_odd(int depth)
{
	return recurse_even(depth + 1) + 1;
}

static FRAME void report_fault(int signal_number)
{
	(void)signal_number;
	abort();
}

static FRAME void fail_now(void)
{
	__attribute__((unused)) void *volatile in_use = trait_in_use;
	if (!strcmp(how, "altstack")) {
		sigaltstack(&(stack_t){ .ss_sp = malloc(65536), .ss_size = 65536 }, NULL);
		sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = report_fault, .sa_flags = SA_ONSTACK }, NULL);
	}
	if (!strcmp(how, "segv") || !strcmp(how, "altstack"))
		write_through_bad_pointer();
	if (!strcmp(how, "other"))
		read_through_bad_pointer();
	if (!strcmp(how, "abort"))
		abort();
	if (!strcmp(how, "assert"))
		check_invariant();
	if (!strcmp(how, "nullcall"))
		call_through_null();
	if (!strcmp(how, "overflow"))
		recurse_even(0);
	while (!strcmp(how, "pause"))
		pause();
	errx(2, "unknown how=%s", how);
}

static long clock_nanoseconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static FRAME void *announce_and_fail(void *main_thread)
{
	if (main_thread)
		pthread_join(*(pthread_t *)main_thread, NULL);

	sigset_t go;
	sigemptyset(&go);
	sigaddset(&go, SIGUSR1);
	sigprocmask(SIG_BLOCK, &go, NULL);

	dprintf(STDOUT_FILENO, "%d %p %ld\n", getpid(), heap_start, clock_nanoseconds());
	if (waits)
		sigwait(&go, &(int){ 0 });
	fail_now();
	return NULL;
}

static FRAME void *idle_thread(void *unused)
{
	pthread_barrier_wait(&started);
	idle_tids[idle_count++] = gettid();
	while (bad_address)
		pause();
	return unused;
}

/* Without /proc, this takes the thread to be asleep. */
static bool is_awake(pid_t tid)
{
	char path[64], line[128] = "";
	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", tid);
	FILE *file = fopen(path, "r");
	if (!file)
		return false;
	bool has_state = fread(line, 1, sizeof(line) - 1, file) > 0;
	fclose(file);
	return has_state && !strstr(line, ") S ");
}

static void start_threads(unsigned count)
{
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN > 65536 ? PTHREAD_STACK_MIN : 65536);
	pthread_barrier_init(&started, NULL, count + 1);
	idle_tids = calloc(count + 1, sizeof(*idle_tids));
	idle_count = 0;
	if (!idle_tids)
		err(3, "calloc");
	for (unsigned i = 0; i < count; i++)
		if (pthread_create(&(pthread_t){ 0 }, &attributes, idle_thread, NULL) != 0)
			errx(3, "no thread");
	pthread_barrier_wait(&started);
	/* On a busy machine a thread may still be in the barrier, and tests expect all to look alike. */
	for (unsigned i = 0; i < count; i++)
		while (!idle_tids[i] || is_awake(idle_tids[i]))
			usleep(100);
	free(idle_tids);
}

static void fill_heap(const struct heap *heap)
{
	heap_start = mmap(NULL, heap->spread_bytes ?: heap->bytes, PROT_READ | PROT_WRITE,
	                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (heap_start == MAP_FAILED)
		err(3, "mmap");
	if (wants_huge_heap && madvise(heap_start, heap->bytes, MADV_HUGEPAGE) < 0)
		err(3, "madvise");
	for (uint64_t at = 0; at < heap->bytes; at += ISLAND_BYTES)
		heap_fill(heap, (uint64_t *)(heap_start + heap_island_offset(heap, at)), at,
		          heap->bytes - at < ISLAND_BYTES ? heap->bytes - at : ISLAND_BYTES);
}

static void time_child(void)
{
	int status;
	pid_t child = fork();
	if (child == 0)
		return;
	if (child < 0 || waitpid(child, &status, 0) < 0 || !WIFSIGNALED(status))
		errx(3, "the child did not crash");
	exit(dprintf(STDOUT_FILENO, "%ld\n", clock_nanoseconds()) < 0);
}

int main(int argc, char **argv)
{
	static pthread_t main_thread;
	struct heap heap = { 0 };

	for (int i = 1; i < argc; i++) {
		if (!strncmp(argv[i], "how=", 4))
			how = argv[i] + 4;
		else if (!strncmp(argv[i], "threads=", 8))
			start_threads(parse_size(argv[i] + 8));
		else if (!strcmp(argv[i], "mainexit"))
			main_thread = pthread_self();
		else if (!strcmp(argv[i], "timed"))
			time_child();
		else if (!strcmp(argv[i], "hugeheap"))
			wants_huge_heap = true;
		else if (!strcmp(argv[i], "wait"))
			waits = true;
		else if (!heap_take_word(&heap, argv[i]) && !trait_apply(argv[i]))
			errx(2, "unknown word %s", argv[i]);
	}
	if (heap.bytes)
		fill_heap(&heap);

	if (main_thread && pthread_create(&(pthread_t){ 0 }, NULL, announce_and_fail, &main_thread) == 0)
		pthread_exit(NULL);
	announce_and_fail(NULL);
	return 1;
}
