/* reasons HOW [TEXT]: dies in ways whose reason is known to a sanitizer, a library, or the core itself. */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define OWN_FRAME static __attribute__((noinline))

static volatile int one = 1, sink;

// NOLINTBEGIN(clang-analyzer-*,bugprone-*,cert-*): every function here is a bug on purpose
OWN_FRAME void read_behind_shelf(void)
{
	volatile int *shelf = calloc(8, sizeof(int));
	sink = shelf[7 + one];
}

OWN_FRAME void read_returned_shelf(void)
{
	volatile int *volatile shelf = calloc(8, sizeof(int));
	free((void *)shelf);
	sink = shelf[one];
}

OWN_FRAME void copy_label(void)
{
	char *volatile label = malloc(8);
	memcpy(label, "a label that is far too long", 20 + one);
	sink = *label;
}

OWN_FRAME void copy_note(void)
{
	char *volatile note = malloc(4);
	memcpy(note, "a note that is far too long", 20 + one);
	sink = *note + 1;
}

OWN_FRAME void add_weights(void)
{
	sink = INT_MAX + one;
}

OWN_FRAME void check_with_glib(void)
{
	void (*fail)(const char *, const char *, int, const char *, const char *) =
		dlsym(dlopen("libglib-2.0.so.0", RTLD_NOW), "g_assertion_message_expr");
	fail("depot", __FILE__, __LINE__, __func__, "pallets >= 0");
	sink = 0;
}

OWN_FRAME void give_up_with_glib(void)
{
	enum {
		LEVEL_ERROR = 4
	};
	void (*say)(const char *, int, const char *, ...) = dlsym(dlopen("libglib-2.0.so.0", RTLD_NOW), "g_log");
	say("depot", LEVEL_ERROR, "gate %d is blocked", 7);
	sink = 0;
}

OWN_FRAME void read_cut_file(void)
{
	int fd = open("routes.db", O_RDWR | O_CREAT, 0600);
	sink = ftruncate(fd, 1 << 20);
	volatile char *routes = mmap(NULL, 1 << 20, PROT_READ, MAP_SHARED, fd, 0);
	sink = ftruncate(fd, 0) + unlink("routes.db");
	sink = routes[300000];
}

OWN_FRAME void refuse_parcel(void)
{
	if (one)
		__builtin_trap();
}

/* An instruction that no processor has. */
OWN_FRAME void use_foreign_code(void)
{
#ifdef __x86_64__
	__asm__ volatile(".byte 0x62, 0xff, 0xff, 0xff, 0xff, 0xff");
#else
	__asm__ volatile(".inst 0xffffffff");
#endif
}

OWN_FRAME void copy_street(const char *text)
{
	char street[24];
	for (volatile char *to = street; (*to = *text++); to++)
		;
	puts(street);
}

OWN_FRAME void first_leaf(void)
{
	*(volatile int *)(long)(one - 1) = 1;
}

OWN_FRAME void second_leaf(void)
{
	*(volatile int *)(long)(one - 1) = 2;
}

OWN_FRAME void call_leaf(void (*volatile leaf)(void))
{
	leaf();
	sink = 0;
}
// NOLINTEND(clang-analyzer-*,bugprone-*,cert-*)

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*die)(void);
	} ways[] = {
		{ "behind", read_behind_shelf },
		{ "returned", read_returned_shelf },
		{ "label", copy_label },
		{ "note", copy_note },
		{ "weights", add_weights },
		{ "glib", check_with_glib },
		{ "glib-error", give_up_with_glib },
		{ "cut", read_cut_file },
		{ "trap", refuse_parcel },
		{ "foreign", use_foreign_code },
		{ "first", first_leaf },
		{ "second", second_leaf },
	};

	if (argc > 2)
		copy_street(argv[2]);
	for (size_t i = 0; argc > 1 && i < sizeof(ways) / sizeof(*ways); i++)
		if (strcmp(argv[1], ways[i].name) == 0)
			call_leaf(ways[i].die);
	return 1;
}
