/*
 * A stack key tells one bug of a program from another while the process is held, when there is no time to unwind. It
 * is a hash of the signal, and of the first words on the crashed thread's stack that point into the program's code.
 * A stale word can give one bug several keys, so it only decides who gets a spare core (crash/burst.h), and which
 * repeat "run" need not trace.
 */
#pragma once

#include "elfcore/stacks.h"

/* A deep key reaches as far for a fault as for an abort. It parts bugs more surely, and one bug more often. */
uint64_t stack_key(const struct stacks *stacks, bool is_deep);
/* For a stream whose stack is yet to come. It tells faults apart, but not aborts. */
uint64_t stack_key_of_registers(const struct core_head *head, const struct core_notes *notes);
