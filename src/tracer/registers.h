/* The registers of one frame, by their DWARF numbers. */
#pragma once

#include "base/base.h"

#define MAX_REGISTERS 64

struct registers {
	uint64_t pc;
	bool is_exact; /* otherwise pc is a return address, just past its call */
	uint64_t values[MAX_REGISTERS];
	uint64_t known; /* a bit for each */
};

static inline void registers_set(struct registers *registers, int number, uint64_t value)
{
	registers->values[number] = value;
	registers->known |= UINT64_C(1) << number;
}

/* An address inside the instruction that the frame is at. */
static inline uint64_t registers_code(const struct registers *registers)
{
	return registers->pc - !registers->is_exact;
}
