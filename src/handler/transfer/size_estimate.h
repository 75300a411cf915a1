/* How many bytes of a process's core are not holes. */
#pragma once

#include "boundary/core.h"
#include "process/process.h"

/* An upper bound, as a rule, from the process's counters. It walks no page table. */
uint64_t touched_bytes_estimate(const struct core_facts *core, const struct process *process);
/* Exact, or UNKNOWN. */
uint64_t touched_bytes_count(const struct core_facts *core, const struct process *process);
