/* Crashes with variables of every kind that has a value to show. Its inner calls are inlined when it is optimized. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __clang__
#define OWN_FRAME static __attribute__((noinline))
#else
#define OWN_FRAME static __attribute__((noipa))
#endif

enum stage {
	STAGE_PACKED,
	STAGE_SHIPPED = 5,
	STAGE_LOST = -1
};

struct parcel {
	int grams;
};

typedef const uint16_t postcode;

static volatile long sink;

static inline int read_grams(const struct parcel *parcel, int tare)
{
	return parcel->grams - tare; // NOLINT(clang-analyzer-core.NullDereference): this is the crash
}

static inline int weigh(const struct parcel *parcel, int tare)
{
	int doubled = 2 * tare;
	return read_grams(parcel, doubled) + 1;
}

OWN_FRAME int price(const struct parcel *parcel, int cents, double rate, enum stage stage, bool is_urgent,
                    postcode zone)
{
	long surcharge = -3L * cents;
	char class = 'b';
	int total = weigh(parcel, cents);
	sink = surcharge + class + stage + is_urgent + zone + (long)(rate * total);
	return total;
}

OWN_FRAME int ship(const struct parcel *parcel, size_t count, int unused_later)
{
	struct parcel spare = { .grams = 12 };
	uint64_t tracking = UINT64_C(0xfedcba9876543210) + count;
	float share = 0.25F * (float)count;
	sink = unused_later + spare.grams;
	int total = price(parcel, 1994 + (int)count, 1.5 * (double)count, (enum stage)(5 * count), count > 0,
	                  (postcode)(40000 + count));
	sink = (long)(tracking + count) + (long)share;
	return total;
}

int main(int argc, char **argv)
{
	sink = ship((const struct parcel *)argv[argc], argc, 271828 + argc);
	return 0;
}
