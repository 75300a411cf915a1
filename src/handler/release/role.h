/*
 * Who waits for a process. A supervisor only starts it again. The caller of a command goes on to its next step, which
 * may overwrite the binary or unmount its filesystem, so nothing of a command may outlive it.
 */
#pragma once

#include "boundary/reader.h"
#include "handler/release/reasons.h"
#include "process/process.h"

/* HOLD_NONE for a service's process. For anything that is not known to be one, the reason to hold it. */
enum hold_reason role_check(const struct process *process, struct reader *reader);
/* A unit's main process may only be a wrapper. This gives the largest process behind it, or else that one itself. */
pid_t role_find_program(pid_t pid);
