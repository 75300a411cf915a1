/*
 * The stacks core: a small core from which gdb gives every thread's backtrace.
 *
 * It holds the notes, each thread's stack, the dynamic linker's list of libraries, the vdso, the first page of each
 * ELF file, Python's frames, goroutines, and the few pages with the text of an abort, an exception or a panic. The
 * environment's strings are cut out of it.
 */
#pragma once

#include "elfcore/notes.h"

/* A function may use so much below its stack pointer. */
#define RED_ZONE_BYTES 512
/* A signal handler that has returned has left its frame at most so far below the stack pointer. */
#define OLD_SIGNAL_FRAME_BYTES (16 * KIB)

/* So many mappings of generated code are named. */
#define STACKS_MAX_CODE_RANGES 4096U

/* The parts of the core that hold a thread's stack. */
struct thread_stacks {
	struct range current;
	/* If the thread is in a signal handler on another stack: the stack that it left, and its ucontext_t. */
	struct range interrupted;
	uint64_t signal_context;
};

struct stacks {
	const struct core_head *head;
	const struct core_notes *notes;
	struct source memory; /* from core_memory_source(), so nothing that the full core lacks gets in */
	struct ranges ranges;
};

/* The most that stacks_write() will write. */
uint64_t stacks_bytes(const struct stacks *stacks);
/* Gives what the sink gave. The size is 0 if no memory at all could be read. */
int stacks_write(const struct stacks *stacks, struct sink sink, uint64_t *ret_size_bytes);
/* The part of the stack at the pointer that is kept. It reads no memory. */
struct range stack_window(const struct stacks *stacks, const struct core_thread *thread, uint64_t pointer);
struct range stack_skip_guard(const struct stacks *stacks, struct range window);
struct thread_stacks stacks_of_thread(const struct stacks *stacks, const struct core_thread *thread);
/* Selects as much of the range as the core has in the segment of its start. */
void stacks_add(struct stacks *stacks, struct range range);
void stacks_free(struct stacks *stacks);
