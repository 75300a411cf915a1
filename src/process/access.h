/*
 * A core is as secret as the process was. So its user may read it only if the kernel would let that user open the
 * process's /proc/PID/mem. This follows the kernel's __ptrace_may_access() and cap_ptrace_access_check(), for a caller
 * with no capabilities. Yama and other security modules are not asked: they limit which program may attach, not whose.
 */
#pragma once

#include "process/process.h"

/* dumpable is the kernel's %d. What cannot be found out counts as no. */
bool process_admits_user(const struct process *process, uint64_t uid, uint64_t dumpable);
