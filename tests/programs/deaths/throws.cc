// throws HOW: dies of an exception that nothing catches.
#include <cstdlib>
#include <exception>
#include <stdexcept>
#include <string>
#include <vector>

#define APART __attribute__((noinline))

struct Audited {
	virtual ~Audited() = default;
};

struct Overdrawn : Audited, std::range_error {
	// NOLINTNEXTLINE(bugprone-throw-keyword-missing): it takes the base class for a temporary
	explicit Overdrawn(const std::string &text) : std::range_error(text)
	{
	}
};

// It has a text where a runtime_error has its own, but it is none.
struct Lookalike {
	virtual ~Lookalike() = default;
	const char *text = "a decoy";
};

// Only a call tells its text.
struct Refused : std::exception {
	const char *what() const noexcept override
	{
		return "the vault has refused";
	}
};

// NOLINTBEGIN: these are bugs on purpose.
template <typename Amount> APART void withdraw(Amount amount)
{
	throw Overdrawn("short by " + std::to_string(amount));
}

APART void open_door(int number)
{
	throw std::runtime_error("door " + std::to_string(number) + " is locked");
}

APART int pick(const std::vector<int> &numbers)
{
	return numbers.at(5);
}

APART void throw_later()
{
	std::rethrow_exception(std::make_exception_ptr(std::logic_error("from another thread")));
}

int main(int argc, char **argv)
{
	std::string how = argv[argc - 1];
	try {
		throw std::invalid_argument("an old one");
	} catch (const std::exception &) {
		if (how == "abort-in-catch")
			std::abort();
	}

	if (how == "door")
		open_door(argc);
	if (how == "derived")
		withdraw(argc);
	if (how == "lookalike")
		throw Lookalike();
	if (how == "own-what")
		throw Refused();
	if (how == "text")
		throw "plain words";
	if (how == "later")
		throw_later();
	return pick({ argc }) + 1;
}
// NOLINTEND
