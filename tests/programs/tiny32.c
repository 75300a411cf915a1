/* A 32-bit program that needs no 32-bit libc: it fills 3 MiB, with some holes, and crashes. */
static volatile unsigned memory[3 << 18];
static volatile unsigned long bad_address = 0x1234;

static __attribute__((noinline)) void tiny_fault(void)
{
	*(volatile int *)bad_address = 1;
}

void _start(void);
void _start(void)
{
	for (unsigned i = 0; i < sizeof(memory) / sizeof(*memory); i++)
		if (i >> 17 != 2)
			memory[i] = i * 2654435761U >> 20;
	tiny_fault();
}
