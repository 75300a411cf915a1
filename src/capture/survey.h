/* Sets a core's headers against its process: can the memory be read directly, and how much of it is there? */
#pragma once

#include "elfcore/head.h"
#include "process/memory.h"

/* NULL if a direct read gives the very bytes of the stream; else why that is not certain. */
const char *survey_obstacle(const struct core_head *head, const struct process *process);
/* An upper bound, as a rule, from the process's counters. It walks no page table. */
uint64_t survey_estimate(const struct core_head *head, const struct process *process);
/* Exact, or UNKNOWN. */
uint64_t survey_count(const struct core_head *head, const struct process *process);

/* Starts a walk over what the core has of a segment. False if the process has no such mapping. */
bool survey_walk(struct page_walk *walk, const struct process *process, const struct segment *segment);
