/* The program that try.sh crashes: it fills 64 MiB with orders, and the last has no customer. */
#include <stdio.h>
#include <stdlib.h>

#define ORDERS (4L << 20)

struct customer {
	int discount;
};

struct order {
	const struct customer *customer;
	long cents;
};

static long price(const struct order *order)
{
	return order->cents - order->customer->discount;
}

static long total(const struct order *orders, long count)
{
	long sum = 0;
	for (long i = 0; i < count; i++)
		sum += price(&orders[i]);
	return sum;
}

int main(void)
{
	static const struct customer regular = { 5 };
	struct order *orders = calloc(ORDERS, sizeof(*orders));
	for (long i = 0; orders && i < ORDERS - 1; i++)
		orders[i] = (struct order){ &regular, i % 1000 };
	return !orders || printf("%ld\n", total(orders, ORDERS)) < 0;
}
