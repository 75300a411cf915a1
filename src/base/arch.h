/*
 * Everything that differs between processor architectures. Each has one table, which says where a core's notes keep the
 * registers, how a call leaves its return address, and what a signal frame looks like. Other code reads the table of
 * the core's architecture, which need not be this machine's.
 */
#pragma once

#include "base/range.h"
#include "base/stream.h"

#define NO_REGISTER (-1)

/* The last thing that the processor refused a thread. */
enum trap {
	TRAP_NONE,
	TRAP_PAGE_FAULT,
	TRAP_PROTECTION,
	TRAP_ILLEGAL_INSTRUCTION
};

enum instruction {
	INSTRUCTION_UNKNOWN,
	INSTRUCTION_TRAP, /* one that is there only to stop the program */
	INSTRUCTION_INTEGER_DIVISION,
	INSTRUCTION_FLOAT_DIVISION,
	INSTRUCTION_ON_VECTOR, /* in memory, through a pointer that could be valid */
	INSTRUCTION_OTHER
};

/* So much code before a call is searched for its arguments. */
#define CALL_SETUP_BYTES 48

/* Where the kernel saves things for a signal handler, as offsets into its ucontext_t. */
struct signal_layout {
	const char *trampoline; /* the code to which every handler returns */
	size_t trampoline_bytes;
	size_t context_offset; /* how far the ucontext_t then lies above the stack pointer */
	size_t register_count;
	size_t registers[32]; /* by their DWARF numbers */
	size_t program_counter, trap_address;
	ssize_t signal_info; /* it is filled in only for a handler with SA_SIGINFO */
	enum trap (*read_trap)(struct source memory, uint64_t context);
};

/* How a stack is walked where unwind tables give out. Registers have their DWARF numbers here. */
struct call_layout {
	int stack_pointer, frame_pointer;
	int link_register; /* in which a call leaves its return address; NO_REGISTER where a call pushes that */
	int goroutine;     /* in which Go keeps the running one, or NO_REGISTER */
	/*
	 * Takes the bytes before a return address. Gives the call's target, UNKNOWN for an indirect call, or 0
	 * for none.
	 */
	uint64_t (*call_target)(const uint8_t before[8], uint64_t return_address);
	/*
	 * Takes a function's first bytes. If it only jumps through a pointer, as in a PLT, gives that pointer's
	 * place.
	 */
	uint64_t (*jump_slot)(const uint8_t code[16], uint64_t address);
	/* Takes the instruction that the processor has refused, and the registers. */
	enum instruction (*classify)(const uint8_t code[16], const uint64_t *registers);
	/* Whether the code before a return address holds this constant address, as it does to pass a text. */
	bool (*passes_address)(const uint8_t before[CALL_SETUP_BYTES], uint64_t return_address, uint64_t address);

	uint64_t kept_registers; /* a bit for each that a call leaves as it was */
	/* The first floating-point register: its number, and its place in a thread's note of them. Each has 16 bytes.
	 */
	int first_float;
	size_t float_count, float_offset;
};

/* Where a thread's note has the system call that the thread is in. Each place is an index into its registers. */
struct system_call_layout {
	int number, arguments[4];
	uint64_t futex, restart; /* the numbers of futex and of restart_syscall */
	/* The instruction that makes a call, where only that tells whether a thread is in one. Otherwise 0. */
	uint32_t instruction;
};

struct architecture {
	const char *name;
	unsigned machine; /* e_machine */
	size_t word_bytes;

	/* Indexes into the registers of a thread's note, or NO_REGISTER. */
	int stack_pointer, program_counter, thread_pointer;
	/* How far the interrupted stack pointer lies behind uc_stack in a signal frame; 0 where that is not known. */
	size_t signal_frame_stack_pointer;
	/* Each is NULL where it is not known. */
	const struct signal_layout *signals;
	const struct call_layout *calls;
	const struct system_call_layout *system_calls;
	int frame_pointer;     /* an index as above; only where calls is set */
	size_t register_count; /* in a thread's note; only where a living process can be read */
	/* A thread's own variables lie above its thread pointer and its control block below, or the other way round. */
	bool has_variables_above;
	/* The pages that a thread's exit writes are known. */
	bool can_release_early;
	/* libdw is known to walk its stacks wrongly, or not at all. */
	bool has_no_traces;
};

/* For a core of any other machine, an entry named "unknown" that has no registers. */
const struct architecture *architecture_find(unsigned machine, size_t word_bytes) __attribute__((returns_nonnull));
/* That of this machine's 64-bit processes. */
const struct architecture *architecture_of_machine(void) __attribute__((returns_nonnull));
/* That of its 32-bit ones. */
const struct architecture *architecture_of_32_bit_processes(void) __attribute__((returns_nonnull));
/* Where libc may keep its data about a thread, and the thread's own variables. Both are empty for a pointer of 0. */
struct range thread_control_block(const struct architecture *architecture, uint64_t thread_pointer);
struct range thread_variables(const struct architecture *architecture, uint64_t thread_pointer);

/* Whether processes on this machine may have protection keys. */
bool cpu_has_protection_keys(void);
