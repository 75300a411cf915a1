/*
 * A redacted stacks core has what a backtrace needs, and none of the process's data. A backtrace needs addresses:
 * where calls return to, and where frames lie. So a word of memory or a register stays only if it is 0, or points into
 * a mapped file, into generated code or into the stacks themselves. Any other becomes the text "REDACTED".
 *
 * Three things stay whole, since a debugger finds the libraries by them: the first page of each ELF file, the vdso, and
 * the dynamic linker's list of objects.
 */
#pragma once

#include "elfcore/stacks.h"

struct redaction {
	struct source memory; /* as it was */
	struct core_notes notes;
	struct ranges targets; /* into which a word may point */
	struct ranges whole;
};

/* Afterwards the stacks give the redacted notes and memory. They point into the redaction. */
void stacks_redact(struct stacks *stacks, struct redaction *redaction);
