/* Whether reading a process's memory gives the very bytes that the kernel would send, and how many those are. */
#pragma once

#include "boundary/core.h"
#include "process/process.h"

#define NOT_DIRECT_WITHOUT_MEMORY "its memory could not be reached through /proc"

/* The process's mapping that has exactly the segment's addresses, or NULL. */
const struct mapping *segment_mapping(const struct segment *segment, const struct process *process);
/* NULL if it does; else why that is not certain. */
const char *direct_find_obstacle(const struct core_facts *core, const struct process *process);

/* How many bytes of the core are not holes: an upper bound, as a rule, for which no page table is walked. */
uint64_t touched_bytes_estimate(const struct core_facts *core, const struct process *process);
/* Exact, or UNKNOWN. */
uint64_t touched_bytes_count(const struct core_facts *core, const struct process *process);
