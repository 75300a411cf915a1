/* The registers of one frame, by their DWARF numbers. */
#pragma once

#include "base/base.h"

#define MAX_REGISTERS 64

struct registers {
	uint64_t pc;
	bool is_exact; /* otherwise pc is a return address, just past its call */
	/* On arm64 a return address may lie anywhere in its frame, so finding it gives only a lower bound for this. */
	bool has_rough_stack_pointer;
	uint64_t values[MAX_REGISTERS];
	uint64_t known; /* a bit for each */
};

static inline void registers_set(struct registers *registers, int number, uint64_t value)
{
	registers->values[number] = value;
	registers->known |= UINT64_C(1) << number;
}

/* number may be NO_REGISTER. */
static inline bool registers_has(const struct registers *registers, int number)
{
	return number >= 0 && (registers->known >> number & 1);
}

/* An address inside the instruction that the frame is at. */
static inline uint64_t registers_code(const struct registers *registers)
{
	return registers->pc - !registers->is_exact;
}
