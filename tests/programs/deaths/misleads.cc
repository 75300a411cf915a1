// Crashes whose top frame, signal or thread does not tell the truth by itself. Most kinds have two bugs, and a second
// argument chooses the other one.
#include <emmintrin.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cassert>
#include <cfenv>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <future>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>

#define KEPT __attribute__((noinline))

static int *volatile nowhere;
static volatile int zero, steps;
static bool is_other;
static std::function<void()> task;

KEPT void plan_backup()
{
	task = [] { steps = *nowhere; };
}

KEPT void plan_cleanup()
{
	task = [] { *nowhere = steps + 1; };
}

[[noreturn]] KEPT void stop_now()
{
	abort();
}

[[noreturn]] KEPT void give_up(const char *why)
{
	fprintf(stderr, "internal error: %s\n", why);
	stop_now();
}

[[noreturn]] KEPT void kill_all(const char *format, ...) // NOLINT(cert-dcl50-cpp)
{
	fputs(format, stderr);
	kill(getpid(), SIGABRT);
	for (;;)
		pause();
}

KEPT void merge_pages(bool kills)
{
	if (kills)
		kill_all("fatal: the page is empty\n");
	if (!zero)
		give_up("the page is empty");
	steps = 1;
}

KEPT void split_pages(bool kills)
{
	if (kills)
		kill_all("fatal: the page is full\n");
	if (!zero)
		give_up("the page is full");
	steps = 2;
}

[[noreturn]] KEPT void serve_for_ever()
{
	for (;;)
		if (++steps > 3)
			abort();
}

KEPT void check_stock()
{
	assert(!is_other);
	assert(zero > 0);
	steps = 3;
}

KEPT void report_crash(int number)
{
	*nowhere = number;
}

KEPT void pass_on(int number)
{
	signal(number, SIG_DFL);
	raise(number);
	steps = 4;
}

KEPT void sleep_soundly()
{
	sleep(60);
	steps = 5;
}

KEPT void spin()
{
	while (!zero)
		steps = 6;
}

KEPT void fetch_later()
{
	std::async([] {
		is_other ? throw std::out_of_range("no such row") : throw std::domain_error("no such sum");
	}).get();
	steps = 7;
}

static void in_a_moment(int number)
{
	pid_t parent = getpid();
	if (fork() == 0) {
		usleep(200000);
		_exit(kill(parent, number));
	}
}

static int move_code(dl_phdr_info *program, size_t, void *)
{
	for (int i = 0; i < program->dlpi_phnum; i++) {
		const ElfW(Phdr) &segment = program->dlpi_phdr[i];
		uintptr_t start = (program->dlpi_addr + segment.p_vaddr) / 4096 * 4096;
		size_t bytes = program->dlpi_addr + segment.p_vaddr + segment.p_memsz - start;
		if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X))
			continue;
		void *copy = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		mprotect(memcpy(copy, (void *)start, bytes), bytes, PROT_READ | PROT_EXEC);
		mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start);
	}
	return 1;
}

static void run_generated_code()
{
	void *code = mmap(nullptr, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	((void (*)())memcpy(code, "\x8b\x04\x25\0\0\0\0", 7))(); // mov 0, %eax
}

static void outlive_main()
{
	std::thread([] {
		while (steps != 8)
			usleep(1000);
		report_crash(0);
	}).detach();
	atexit([] { steps = 8, sleep(60); });
}

static void abort_other_thread()
{
	std::thread sleeper(sleep_soundly);
	usleep(200000);
	pthread_kill(sleeper.native_handle(), SIGABRT);
	sleeper.join();
}

static void kill_unseen()
{
	std::thread([] { usleep(100000), kill(getpid(), SIGABRT), pause(); }).detach();
	std::thread(sleep_soundly).join();
}

int main(int count, char **words)
{
	alignas(16) static char buffer[64];
	auto *pages = count > 2 ? split_pages : merge_pages;
	is_other = count > 2;
	const std::map<std::string, std::function<void()>> kinds = {
		{ "lambda", [] { (is_other ? plan_cleanup : plan_backup)(), task(); } },
		{ "helper", [&] { pages(false); } },
		{ "kill", [&] { std::thread([&] { usleep(100000), pages(true); }).join(); } },
		{ "reporter", [] { signal(SIGABRT, report_crash), check_stock(); } },
		{ "assert", check_stock },
		{ "rethrown", fetch_later },
		{ "interrupted",
		  [] { signal(SIGTERM, report_crash), in_a_moment(SIGTERM), is_other ? spin() : sleep_soundly(); } },
		{ "passed-on", [] { signal(SIGABRT, pass_on), in_a_moment(SIGABRT), sleep_soundly(); } },
		{ "own-passed-on", [] { signal(SIGABRT, pass_on), check_stock(); } },
		{ "other-thread", abort_other_thread },
		{ "unseen", kill_unseen },
		{ "misaligned", [] { steps = _mm_cvtsi128_si32(*(volatile __m128i *)(buffer + 4 + zero)); } },
		{ "garbage", [] { steps = _mm_cvtsi128_si32(*(volatile __m128i *)(0x5a5a5a5a5a5a5a50 + zero)); } },
		{ "float", [] { feenableexcept(FE_DIVBYZERO), steps = (int)(1.0 / zero); } },
		{ "integer", [] { signal(SIGFPE, pass_on), steps = steps / zero; } },
		{ "moved", [] { dl_iterate_phdr(move_code, nullptr), is_other ? report_crash(0) : check_stock(); } },
		{ "generated", run_generated_code },
		{ "exit", outlive_main },
	};
	if (strcmp(words[1], "loop") == 0)
		serve_for_ever();
	kinds.at(words[1])();
}
