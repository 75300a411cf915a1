/* Whether a process's memory may outlive it without harm to its successor, or to the core. */
#pragma once

#include "process/process.h"

/* NULL, or why not. */
const char *guards_check(const struct process *process);
