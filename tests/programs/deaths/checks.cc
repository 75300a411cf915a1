// checks HOW: fails a check of a logging library, or throws from inside a header-only one.
#include <absl/base/internal/raw_logging.h>
#include <glog/logging.h>
#include <nlohmann/json.hpp>

#include <string>

#define OWN_FRAME __attribute__((noinline))

static volatile int stock = -2;

OWN_FRAME size_t load_routes(const char *text)
{
	return nlohmann::json::parse(text).size();
}

OWN_FRAME size_t load_depots(const char *text)
{
	return nlohmann::json::parse(text).size() + 1;
}

OWN_FRAME void count_stock()
{
	int pallets = stock;
	CHECK_GE(pallets, 0) << "in hall 4";
}

OWN_FRAME void close_gate()
{
	LOG(FATAL) << "gate " << -stock << " is stuck";
}

OWN_FRAME void count_trucks()
{
	ABSL_RAW_CHECK(stock > 0, "no truck is left");
}

int main(int, char **argv) // NOLINT(bugprone-exception-escape): that is the crash
{
	std::string how = argv[1];
	if (how == "routes")
		stock = static_cast<int>(load_routes("{ 1"));
	if (how == "depots")
		stock = static_cast<int>(load_depots("[ ?"));
	if (how == "check")
		count_stock();
	if (how == "fatal")
		close_gate();
	if (how == "raw")
		count_trucks();
	return 1;
}
