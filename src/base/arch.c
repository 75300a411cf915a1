/* The table of architectures. A core need not be of the machine that reads it. */
#include "base/arch.h"

#include <link.h>
#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif
#include <sys/auxv.h>

#include "base/layouts.h"

#define CONTROL_BLOCK_BYTES (3 * KIB)
#define THREAD_VARIABLES_BYTES (16 * KIB)
/* The bit of AT_HWCAP2 for arm64's permission overlays, which are its protection keys. */
#define ARM64_HAS_KEYS (UINT64_C(1) << 63)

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
		.signals = &x86_64_signals,
		.calls = &x86_64_calls,
		.system_calls = &x86_64_system_calls,
		.frame_pointer = 4,
		.register_count = 27,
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
		.calls = &i386_calls,
		.frame_pointer = 5,
		.register_count = 17,
	},
	{
		.name = "aarch64",
		.machine = EM_AARCH64,
		.word_bytes = 8,
		.stack_pointer = 31,
		.program_counter = 32,
		.thread_pointer = NO_REGISTER,
		.signal_frame_stack_pointer = 416,
		.signals = &arm64_signals,
		.calls = &arm64_calls,
		.system_calls = &arm64_system_calls,
		.frame_pointer = 29,
		.register_count = 34,
		.has_variables_above = true,
		.can_release_early = true,
	},
	/* Its registers have 8 bytes, so the stack pointer is the 38th word of 4. */
	{ .name = "x32", .machine = EM_X86_64, .word_bytes = 4, ONLY_STACK_POINTER(38) },
	{ .name = "arm", .machine = EM_ARM, .word_bytes = 4, ONLY_STACK_POINTER(13) },
	{ .name = "riscv64", .machine = EM_RISCV, .word_bytes = 8, ONLY_STACK_POINTER(2) },
	{ .name = "riscv32", .machine = EM_RISCV, .word_bytes = 4, ONLY_STACK_POINTER(2) },
	{ .name = "ppc64", .machine = EM_PPC64, .word_bytes = 8, ONLY_STACK_POINTER(1), .has_no_traces = true },
	{ .name = "s390x", .machine = EM_S390, .word_bytes = 8, ONLY_STACK_POINTER(17), .has_no_traces = true },
	{ .name = "s390", .machine = EM_S390, .word_bytes = 4, ONLY_STACK_POINTER(17), .has_no_traces = true },
};

const struct architecture *architecture_find(unsigned machine, size_t word_bytes)
{
	static const struct architecture unknown = { .name = "unknown",
		                                     ONLY_STACK_POINTER(NO_REGISTER),
		                                     .has_no_traces = true };

	FOREACH(architecture, architectures)
		if (architecture->machine == machine && architecture->word_bytes == word_bytes)
			return architecture;
	return &unknown;
}

const struct architecture *architecture_of_machine(void)
{
	extern const ElfW(Ehdr)
		__ehdr_start; // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name
	return architecture_find(__ehdr_start.e_machine, sizeof(uint64_t));
}

const struct architecture *architecture_of_32_bit_processes(void)
{
	if (architecture_of_machine()->machine == EM_X86_64)
		return architecture_find(EM_386, sizeof(uint32_t));
	return architecture_find(EM_NONE, sizeof(uint32_t));
}

static struct range beside(uint64_t thread_pointer, uint64_t bytes, bool is_above)
{
	if (thread_pointer == 0)
		return (struct range){ 0 };
	if (is_above)
		return (struct range){ .start = thread_pointer, .end = add_or_max(thread_pointer, bytes) };
	/* The first two words at the thread pointer lead to the variables of libraries. */
	return (struct range){ .start = sub_or_zero(thread_pointer, bytes), .end = add_or_max(thread_pointer, 16) };
}

struct range thread_control_block(const struct architecture *architecture, uint64_t thread_pointer)
{
	return beside(thread_pointer, CONTROL_BLOCK_BYTES, !architecture->has_variables_above);
}

struct range thread_variables(const struct architecture *architecture, uint64_t thread_pointer)
{
	return beside(thread_pointer, THREAD_VARIABLES_BYTES, architecture->has_variables_above);
}

bool cpu_has_protection_keys(void)
{
#if defined(__x86_64__) || defined(__i386__)
	unsigned eax, ebx, ecx, edx;
	return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ecx & bit_OSPKE);
#elif defined(__aarch64__)
	return getauxval(AT_HWCAP2) & ARM64_HAS_KEYS;
#else
	return true;
#endif
}
