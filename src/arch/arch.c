/* The table of architectures. A core need not be of the machine that reads it. */
#include "arch/arch.h"

#include <elf.h>
#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

#define ONLY_STACK_POINTER(index) \
	.stack_pointer = (index), .program_counter = NO_REGISTER, .thread_pointer = NO_REGISTER

/* "call ADDRESS" is e8 and an offset. "call *OPERAND" is ff, a byte that describes the operand, and what that needs. */
static uint64_t x86_call_target(const uint8_t before[8], uint64_t return_address)
{
	int32_t offset;
	memcpy(&offset, before + 4, sizeof(offset));
	if (before[3] == 0xe8)
		return return_address + offset;

	for (size_t length = 2; length <= 7; length++) {
		const uint8_t *call = before + 8 - length;
		unsigned mode = call[1] >> 6, operation = call[1] >> 3 & 7, base = call[1] & 7;
		size_t needed = 2 + (mode != 3 && base == 4);
		if (mode == 1)
			needed += 1;
		else if (mode == 2 || (mode == 0 && (base == 5 || (base == 4 && length == 7))))
			needed += 4;
		if (call[0] == 0xff && operation == 2 && length == needed)
			return UNKNOWN;
	}
	return 0;
}

/* "jmp *OFFSET(%rip)", perhaps behind "endbr64" and "bnd". */
static uint64_t x86_64_jump_slot(const uint8_t code[16], uint64_t address)
{
	size_t at = 0;
	if (memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0)
		at += 4;
	if (code[at] == 0xf2)
		at++;
	if (code[at] != 0xff || code[at + 1] != 0x25)
		return 0;
	int32_t offset;
	memcpy(&offset, code + at + 2, sizeof(offset));
	return address + at + 6 + offset;
}

static const struct signal_layout x86_64_signals = {
	.trampoline = "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", /* mov $SYS_rt_sigreturn, %rax; syscall */
	.trampoline_bytes = 9,
	.stack = 16,
	.registers = { 144, 136, 152, 128, 112, 104, 120, 160, 40, 48, 56, 64, 72, 80, 88, 96 },
	.program_counter = 168,
	.trap_number = 200,
	.trap_address = 216,
	.signal_info = 304,
};

static const struct call_layout x86_64_calls = {
	.stack_pointer = 7,
	.frame_pointer = 6,
	.goroutine = 14,
	.call_target = x86_call_target,
	.jump_slot = x86_64_jump_slot,
};

static const struct call_layout i386_calls = {
	.stack_pointer = 4,
	.frame_pointer = 5,
	.goroutine = NO_REGISTER,
	.call_target = x86_call_target,
};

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
		.frame_pointer = 4,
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
