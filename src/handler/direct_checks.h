/*
 * Whether reading a process's memory gives the very bytes that the kernel would send, and how many those are.
 *
 * It does not if the process has shared huge pages, protection keys or arm64 memory tags; if the core includes a
 * mapping of a device, or of a file on FUSE, virtiofs or a network; or if it has over 1 MiB of private data that it
 * may not read itself, which from Linux 7.2 /proc/PID/mem may not either. The core then comes from the pipe. Only
 * smaps shows protection keys, and it cannot be read once the process has gone, so on such a processor the hold
 * includes that reading.
 *
 * A SIGKILL aborts a dump, and the process then frees its memory. So a held process is checked to be still dumping
 * after each piece, and else the core ends at the last piece that passed.
 */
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
