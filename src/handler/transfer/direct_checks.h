/* Whether reading a process's memory gives the very bytes that the kernel would send. */
#pragma once

#include "boundary/core.h"
#include "process/process.h"

#define NOT_DIRECT_WITHOUT_MEMORY "its memory could not be reached through /proc"

/* NULL if it does; else why that is not certain. */
const char *direct_find_obstacle(const struct core_facts *core, const struct process *process);
