/* Everything that differs between processor architectures. */
#pragma once

#include "base/base.h"

#define NO_REGISTER (-1)

struct architecture {
	const char *name;
	unsigned machine; /* e_machine */
	size_t word_bytes;

	/* Indexes into the registers of a thread's note, or NO_REGISTER. */
	int stack_pointer, program_counter, thread_pointer;
	/* How far the interrupted stack pointer lies behind uc_stack in a signal frame; 0 where that is not known. */
	size_t signal_frame_stack_pointer;
	/* A call pushes its return address, so the caller of a bad pointer is at the top of the stack. */
	bool call_pushes_return_address;
	/* The pages that a thread's exit writes are known. */
	bool can_release_early;
};

/* For a core of any other machine, an entry named "unknown" that has no registers. */
const struct architecture *architecture_find(unsigned machine, size_t word_bytes) __attribute__((returns_nonnull));
/* Whether processes on this machine may have protection keys. */
bool cpu_has_protection_keys(void);
