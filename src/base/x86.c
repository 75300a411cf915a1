/* Calls and signal frames on x86-64 and i386. */
#include "base/layouts.h"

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

/*
 * Whether the registers of a memory operand add up to an address that a process can have. The operand starts with the
 * byte that describes it, and rex has a further bit for each register's number.
 */
static bool x86_operand_may_be_valid(const uint8_t *operand, unsigned rex, const uint64_t *registers)
{
	static const int dwarf_numbers[] = { 0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15 };

	unsigned mode = operand[0] >> 6, base = operand[0] & 7;
	uint64_t address = 0;
	if (base == 4) {
		unsigned index = (operand[1] >> 3 & 7) | (rex & 2) << 2;
		base = operand[1] & 7;
		if (index != 4)
			address = registers[dwarf_numbers[index]] << (operand[1] >> 6);
	}
	if (mode != 0 || base != 5)
		address += registers[dwarf_numbers[base | (rex & 1) << 3]];
	return mode != 3 && address >> 47 == 0;
}

static enum instruction x86_classify(const uint8_t code[16], const uint64_t *registers)
{
	const uint8_t *at = code;
	unsigned rex = 0;
	while (at < code + 4 && (*at == 0x66 || *at == 0x67 || *at == 0xf2 || *at == 0xf3))
		at++;
	if (*at >> 4 == 4)
		rex = *at++;
	if ((*at == 0xf6 || *at == 0xf7) && (at[1] >> 3 & 7) >= 6)
		return INSTRUCTION_INTEGER_DIVISION;

	/* The other codes follow 0f, or a prefix of AVX, which has rex inverted. */
	if (*at == 0xc4 || *at == 0x62)
		rex = ~at[1] >> 5 & 3;
	if (*at == 0x62)
		at += 4;
	else if (*at == 0xc4)
		at += 3;
	else if (*at == 0xc5 || (*at == 0x0f && (at[1] == 0x38 || at[1] == 0x3a)))
		at += 2;
	else if (*at++ != 0x0f)
		return INSTRUCTION_OTHER;

	/* ud2, ud1 and ud0. */
	if (at[-1] == 0x0f && (*at == 0x0b || *at == 0xb9 || *at == 0xff))
		return INSTRUCTION_TRAP;
	if (*at == 0x5e)
		return INSTRUCTION_FLOAT_DIVISION;
	/* Below 10 lie the codes of the system, and from a0 to cf those for plain numbers. */
	bool is_on_vector = at[-1] != 0x0f || (*at >= 0x10 && *at < 0x80 && *at >> 4 != 3) || *at >= 0xd0;
	if (is_on_vector && x86_operand_may_be_valid(at + 1, rex, registers))
		return INSTRUCTION_ON_VECTOR;
	return INSTRUCTION_OTHER;
}

/* An instruction ends with the address, or with its distance from there. */
static bool x86_passes_address(const uint8_t before[CALL_SETUP_BYTES], uint64_t return_address, uint64_t address)
{
	for (size_t end = sizeof(int32_t); end <= CALL_SETUP_BYTES; end++) {
		int32_t number;
		memcpy(&number, before + end - sizeof(number), sizeof(number));
		if ((uint32_t)number == address || return_address - CALL_SETUP_BYTES + end + number == address)
			return true;
	}
	return false;
}

static enum trap x86_64_read_trap(struct source memory, uint64_t context)
{
	enum {
		TRAP_NUMBER_OFFSET = 200,
		INVALID_OPCODE = 6,
		GENERAL_PROTECTION = 13,
		PAGE_FAULT = 14
	};

	switch (source_word(memory, context + TRAP_NUMBER_OFFSET)) {
	case INVALID_OPCODE:
		return TRAP_ILLEGAL_INSTRUCTION;
	case GENERAL_PROTECTION:
		return TRAP_PROTECTION;
	case PAGE_FAULT:
		return TRAP_PAGE_FAULT;
	default:
		return TRAP_NONE;
	}
}

const struct signal_layout x86_64_signals = {
	.trampoline = "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", /* mov $SYS_rt_sigreturn, %rax; syscall */
	.trampoline_bytes = 9,
	.register_count = 16,
	.registers = { 144, 136, 152, 128, 112, 104, 120, 160, 40, 48, 56, 64, 72, 80, 88, 96 },
	.program_counter = 168,
	.read_trap = x86_64_read_trap,
	.trap_address = 216,
	.signal_info = 304,
};

const struct call_layout x86_64_calls = {
	.stack_pointer = 7,
	.frame_pointer = 6,
	.link_register = NO_REGISTER,
	.goroutine = 14,
	.call_target = x86_call_target,
	.jump_slot = x86_64_jump_slot,
	.classify = x86_classify,
	.passes_address = x86_passes_address,
	.kept_registers = 0xf0c8, /* rbx, rbp, rsp, and r12 to r15 */
	.first_float = 17,
	.float_count = 16,
	.float_offset = 160,
};

const struct call_layout i386_calls = {
	.stack_pointer = 4,
	.frame_pointer = 5,
	.link_register = NO_REGISTER,
	.goroutine = NO_REGISTER,
	.call_target = x86_call_target,
	.classify = x86_classify,
	.passes_address = x86_passes_address,
	.kept_registers = 0xf8, /* ebx, esp, ebp, esi and edi */
};

/* orig_rax, which is -1 outside a call; then rdi, rsi, rdx and r10. */
const struct system_call_layout x86_64_system_calls = {
	.number = 15, .arguments = { 14, 13, 12, 7 }, .futex = 202, .restart = 219
};
