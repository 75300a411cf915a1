/* bugs HOW NUMBER: has eight bugs of each kind. With NOISE set, it first leaves stale words on its stack. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#define BUG(number)                                        \
	__attribute__((noinline)) void fault##number(void) \
	{                                                  \
		*nowhere = (number);                       \
	}                                                  \
	__attribute__((noinline)) void check##number(void) \
	{                                                  \
		volatile long unset[64];                   \
		unset[0] = (number);                       \
		assert(unset[0] < 0);                      \
	}

static int *volatile nowhere;

BUG(0)
BUG(1)
BUG(2)
BUG(3)
BUG(4)
BUG(5)
BUG(6)
BUG(7)

static void (*const faults[])(void) = { fault0, fault1, fault2, fault3, fault4, fault5, fault6, fault7 };
static void (*const checks[])(void) = { check0, check1, check2, check3, check4, check5, check6, check7 };

__attribute__((noinline)) static void leave_noise(long number)
{
	void (*volatile words[64])(void);
	for (size_t i = 0; i < 64; i++)
		words[i] = faults[number];
	(void)words;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	long number = strtol(argv[2], NULL, 10) % 8;
	void (*bug)(void) = strcmp(argv[1], "fault") == 0 ? faults[number] : checks[number];
	const char *noise = getenv("NOISE");
	if (noise)
		leave_noise(strtol(noise, NULL, 10) % 8);
	bug();
	return 1;
}
