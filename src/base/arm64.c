/* Calls and signal frames on arm64. Every instruction has four bytes. */
#include "base/layouts.h"

#define BTI_C 0xd503245f

/* So many bits of an instruction, from the lowest one that is given. */
static uint64_t bits_of(uint32_t instruction, unsigned lowest, unsigned count)
{
	return instruction >> lowest & ((UINT64_C(1) << count) - 1);
}

static uint64_t extend_sign(uint64_t value, unsigned count)
{
	uint64_t sign = UINT64_C(1) << (count - 1);
	return (value ^ sign) - sign;
}

static uint64_t arm64_call_target(const uint8_t before[8], uint64_t return_address)
{
	uint32_t call;
	memcpy(&call, before + 4, sizeof(call));
	bool is_bl = bits_of(call, 26, 6) == 0x25;
	bool is_blr = (call & 0xfffffc1f) == 0xd63f0000, is_signed_blr = (call & 0xfefff800) == 0xd63f0800;

	if (return_address % sizeof(call) != 0)
		return 0;
	if (is_bl)
		return return_address - sizeof(call) + extend_sign(bits_of(call, 0, 26), 26) * sizeof(call);
	if (is_blr || is_signed_blr)
		return UNKNOWN;
	return 0;
}

/* "adrp x16, PAGE; ldr x17, [x16, OFFSET]", perhaps behind "bti c". */
static uint64_t arm64_jump_slot(const uint8_t code[16], uint64_t address)
{
	uint32_t instructions[4];
	memcpy(instructions, code, sizeof(instructions));
	size_t first = instructions[0] == BTI_C;
	uint32_t adrp = instructions[first], load = instructions[first + 1];
	if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
		return 0;

	uint64_t pages = extend_sign(bits_of(adrp, 5, 19) << 2 | bits_of(adrp, 29, 2), 21);
	return ((address + first * sizeof(adrp)) / 4096 + pages) * 4096 + bits_of(load, 10, 12) * sizeof(uint64_t);
}

/* udf and brk. */
static enum instruction arm64_classify(const uint8_t code[16], const uint64_t *registers)
{
	(void)registers;
	uint32_t instruction;
	memcpy(&instruction, code, sizeof(instruction));
	if (instruction >> 16 == 0 || (instruction & 0xffe0001f) == 0xd4200000)
		return INSTRUCTION_TRAP;
	return INSTRUCTION_OTHER;
}

/* "add xN, xM, OFFSET" completes an address, and only this offset within the page is compared. */
static bool arm64_passes_address(const uint8_t before[CALL_SETUP_BYTES], uint64_t return_address, uint64_t address)
{
	(void)return_address;
	uint32_t instructions[CALL_SETUP_BYTES / sizeof(uint32_t)];
	memcpy(instructions, before, sizeof(instructions));
	FOREACH(instruction, instructions)
		if (bits_of(*instruction, 22, 10) == 0x244 && bits_of(*instruction, 10, 12) == address % 4096)
			return true;
	return false;
}

/* After a fault, a record with the exception's syndrome follows that of the floating-point registers. */
static enum trap arm64_read_trap(struct source memory, uint64_t context)
{
	enum {
		RECORD_OFFSET = 992,
		RECORD_MAGIC = 0x45535201,
		INSTRUCTION_ABORT = 0x20,
		DATA_ABORT = 0x24
	};

	if ((uint32_t)source_word(memory, context + RECORD_OFFSET) != RECORD_MAGIC)
		return TRAP_NONE;
	uint64_t exception_class = bits_of(source_word(memory, context + RECORD_OFFSET + 8), 26, 6);
	if (exception_class == INSTRUCTION_ABORT || exception_class == DATA_ABORT)
		return TRAP_PAGE_FAULT;
	return TRAP_NONE;
}

const struct signal_layout arm64_signals = {
	.trampoline = "\x68\x11\x80\xd2\x01\x00\x00\xd4", /* mov x8, #SYS_rt_sigreturn; svc #0 */
	.trampoline_bytes = 8,
	.context_offset = 128,
	.register_count = 32,
	.registers = { 184, 192, 200, 208, 216, 224, 232, 240, 248, 256, 264, 272, 280, 288, 296, 304,
	               312, 320, 328, 336, 344, 352, 360, 368, 376, 384, 392, 400, 408, 416, 424, 432 },
	.program_counter = 440,
	.read_trap = arm64_read_trap,
	.trap_address = 176,
	.signal_info = -128,
};

const struct call_layout arm64_calls = {
	.stack_pointer = 31,
	.frame_pointer = 29,
	.link_register = 30,
	.goroutine = 28,
	.call_target = arm64_call_target,
	.jump_slot = arm64_jump_slot,
	.classify = arm64_classify,
	.passes_address = arm64_passes_address,
	.kept_registers = 0xbff80000, /* x19 to x29, and sp */
	.first_float = 64,
	.float_count = 32,
};

const struct system_call_layout arm64_system_calls = {
	.number = 8, .arguments = { 0, 1, 2, 3 }, .futex = 98, .restart = 128, .instruction = 0xd4000001, /* svc #0 */
};
