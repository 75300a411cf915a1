/* Walks a thread's stack. */
#pragma once

#include "explain/findings.h"
#include "tracer/image.h"
#include "tracer/registers.h"

struct raw_frame {
	uint64_t pc, stack_pointer;
	enum found_by found_by;
	bool is_exact, is_interrupted;
};

struct walk {
	struct raw_frame *frames;
	size_t count;
	bool ends_early;
	size_t frames_with_tail_calls; /* between so many, from the origin on, those are to be looked for */

	/* The outermost signal that a crash can come from, if a handler for one is on the stack. */
	struct caught_signal caught;
	size_t origin; /* the frame that it interrupted, or else 0 */
	struct registers origin_registers;
};

struct thread_start {
	uint64_t tid;
	struct registers registers;
};

/* Gets libdw ready, and gives the registers of up to max_count threads, in the order of the notes. */
int unwind_begin(struct image *image, size_t max_count, struct thread_start **ret, size_t *ret_count);
/* ret_registers may be NULL. Otherwise it has room for max_frames, and gets those of each frame. */
struct walk unwind_thread(const struct image *image, const struct registers *start, size_t max_frames,
                          struct registers *ret_registers);
/* Whether the code at these registers is in abort() or raise(). */
bool unwind_is_aborting(const struct image *image, const struct registers *registers);
