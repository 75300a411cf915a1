/* Where the fatal signal came from: which thread is at fault, which signal came first, and what the processor refused.
 */
#pragma once

#include "tracer/unwind.h"

struct thread {
	uint64_t tid;
	const struct core_thread *noted;
	struct range control_block, variables;
	struct registers start;
	struct walk walk;
	const struct script_thread *script; /* or NULL */
	size_t stack;                       /* its index among the findings, or SIZE_MAX */
};

struct threads {
	struct thread *items;
	size_t count;
};

/* Puts the thread at fault first, and fills in what the findings say of the signal. */
void origin_find(const struct image *image, struct threads *threads, struct findings *findings);
/* Whether the signal came from the processor or from another process, and is not just the process's own way to die. */
bool signal_is_from_outside(struct caught_signal caught);
