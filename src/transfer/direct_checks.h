/* Whether reading a process's memory gives the very bytes that the kernel would send. */
#pragma once

#include "elfcore/head.h"
#include "process/process.h"

/* NULL if it does; else why that is not certain. */
const char *direct_find_obstacle(const struct core_head *head, const struct process *process);
