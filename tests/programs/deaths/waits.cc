// waits HOW: hangs in one of the ways that a snapshot has to explain, and prints a line when it is about to.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <netinet/in.h>
#include <shared_mutex>
#include <string>
#include <thread>
#include <unistd.h>

#define APART __attribute__((noinline))

std::shared_timed_mutex routes;
std::mutex outbox;
volatile bool goes_on = true;

APART void reroute()
{
	const std::unique_lock<std::shared_timed_mutex> first(routes);
	usleep(100000);
	const std::lock_guard<std::mutex> second(outbox);
	puts("rerouted");
}

APART void deliver()
{
	const std::lock_guard<std::mutex> first(outbox);
	usleep(100000);
	const std::shared_lock<std::shared_timed_mutex> second(routes);
	puts("delivered");
}

APART void post()
{
	usleep(50000);
	const std::lock_guard<std::mutex> lock(outbox);
	puts("posted");
}

APART void shut_down()
{
	const std::lock_guard<std::mutex> lock(outbox);
	std::thread(post).join();
}

APART void ask_relay()
{
	sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, {} };
	auto *generic = reinterpret_cast<sockaddr *>(&address);
	socklen_t length = sizeof(address);
	const int relay = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
	const std::lock_guard<std::mutex> lock(outbox);
	if (bind(relay, generic, length) == 0 && listen(relay, 1) == 0 && getsockname(relay, generic, &length) == 0 &&
	    connect(client, generic, length) == 0)
		printf("%zd\n", read(client, &length, 1));
}

APART void idle()
{
	while (goes_on)
		pause();
}

APART void search_for_ever()
{
	while (goes_on)
		continue;
}

static void report_crash(int)
{
	const std::lock_guard<std::mutex> lock(outbox);
}

APART void spoil(int *volatile nothing)
{
	const std::lock_guard<std::mutex> lock(outbox);
	*nothing = 1; // NOLINT(clang-analyzer-core.NullDereference)
}

int main(int, char **words)
{
	const std::string how = words[1];
	for (int i = 0; i < 6; i++)
		std::thread(idle).detach();
	if (how == "rwlock") {
		std::thread(reroute).detach();
		std::thread(deliver).detach();
	} else if (how == "join") {
		std::thread(shut_down).detach();
	} else if (how == "convoy") {
		std::thread(ask_relay).detach();
		for (int i = 0; i < 12; i++)
			std::thread(post).detach();
	} else if (how == "busy") {
		std::thread(search_for_ever).detach();
	} else if (how == "handler") {
		signal(SIGSEGV, report_crash);
		std::thread(spoil, nullptr).detach();
	}
	usleep(400000);
	dprintf(STDOUT_FILENO, "ready\n");
	idle();
}
