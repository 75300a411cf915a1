/* One sentence on why a process crashed. Pure. */
#pragma once

#include "base/arch.h"
#include "crash/record.h"

/* Of a signal that the notes give as the process's own. */
enum own_signal {
	OWN_SIGNAL_OF_THIS_THREAD,
	OWN_SIGNAL_OF_OTHER_THREAD,
	OWN_SIGNAL_OF_UNKNOWN_THREAD,
	OWN_SIGNAL_PASSED_ON /* by a handler, which was not told who had sent it */
};

/* What is known beside the record. The handler knows only the first two; the rest takes a trace. */
struct cause_hints {
	int64_t signal_code;  /* of the original signal, or NO_SIGNAL_CODE */
	uint64_t system_call; /* that seccomp denied, or UNKNOWN */
	bool was_raised_again, is_overflow, is_wild_jump, is_watchdog;
	enum own_signal own_signal;
	enum instruction instruction;
	const char *mapped_file; /* or NULL */
	uint64_t mapped_offset;
	const char *runtime_cause; /* a sentence from the runtime that reported the crash, or NULL */
};

/* NULL if not even the signal is known. */
char *cause_describe(const struct record *record, struct cause_hints hints);
/* The cause as far as a core's notes alone tell it. The call is the one that seccomp denied, or UNKNOWN. */
void cause_set_from_notes(struct record *record, uint64_t system_call);
