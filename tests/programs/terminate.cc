// Ends in std::terminate, through an exception that nothing catches.
#include <vector>

namespace shop
{
struct Basket {
	std::vector<int> items;

	int price(unsigned index) const
	{
		return items.at(index);
	}
};
} // namespace shop

int main(int argc, char **) // NOLINT(bugprone-exception-escape)
{
	return shop::Basket().price(argc);
}
