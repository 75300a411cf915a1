/* The table of architectures. A core need not be of the machine that reads it. */
#include "arch/arch.h"

#include <elf.h>
#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

#define ONLY_STACK_POINTER(index) \
	.stack_pointer = (index), .program_counter = NO_REGISTER, .thread_pointer = NO_REGISTER

static const struct architecture architectures[] = {
	{
		.name = "x86_64",
		.machine = EM_X86_64,
		.word_bytes = 8,
		.stack_pointer = 19,
		.program_counter = 16,
		.thread_pointer = 21,
		.signal_frame_stack_pointer = 144,
		.call_pushes_return_address = true,
		.can_release_early = true,
	},
	{
		.name = "i386",
		.machine = EM_386,
		.word_bytes = 4,
		.stack_pointer = 15,
		.program_counter = 12,
		.thread_pointer = NO_REGISTER,
		.signal_frame_stack_pointer = 40,
		.call_pushes_return_address = true,
	},
	{
		.name = "aarch64",
		.machine = EM_AARCH64,
		.word_bytes = 8,
		.stack_pointer = 31,
		.program_counter = 32,
		.thread_pointer = NO_REGISTER,
		.signal_frame_stack_pointer = 416,
	},
	/* Its registers have 8 bytes, so the stack pointer is the 38th word of 4. */
	{ .name = "x32", .machine = EM_X86_64, .word_bytes = 4, ONLY_STACK_POINTER(38) },
	{ .name = "arm", .machine = EM_ARM, .word_bytes = 4, ONLY_STACK_POINTER(13) },
	{ .name = "riscv64", .machine = EM_RISCV, .word_bytes = 8, ONLY_STACK_POINTER(2) },
	{ .name = "riscv32", .machine = EM_RISCV, .word_bytes = 4, ONLY_STACK_POINTER(2) },
	{ .name = "ppc64", .machine = EM_PPC64, .word_bytes = 8, ONLY_STACK_POINTER(1) },
	{ .name = "s390x", .machine = EM_S390, .word_bytes = 8, ONLY_STACK_POINTER(17) },
	{ .name = "s390", .machine = EM_S390, .word_bytes = 4, ONLY_STACK_POINTER(17) },
};

const struct architecture *architecture_find(unsigned machine, size_t word_bytes)
{
	static const struct architecture unknown = { .name = "unknown", ONLY_STACK_POINTER(NO_REGISTER) };

	FOREACH(architecture, architectures)
		if (architecture->machine == machine && architecture->word_bytes == word_bytes)
			return architecture;
	return &unknown;
}

bool cpu_has_protection_keys(void)
{
#if defined(__x86_64__) || defined(__i386__)
	unsigned eax, ebx, ecx, edx;
	return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ecx & bit_OSPKE);
#else
	return true;
#endif
}
