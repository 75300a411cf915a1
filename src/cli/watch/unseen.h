/* The ways in which a tracer and its seccomp filter would change what a program does, and what makes up for each. */
#pragma once

#include "base/base.h"

/* After an exec: says so if the program has not got the rights that its file would give it. */
void unseen_check_rights(pid_t pid);
/* Before a process ends. Its SIGCHLD will end a wait of its parent's even if that ignores it. */
void unseen_prepare_parent(pid_t pid);
/* At a SIGTRAP: whether the program has seen a tracer, takes it for a debugger, and only breaks into that. */
bool unseen_is_break_into_debugger(pid_t tid);
/* The kernel refuses seccomp's strict mode to a thread with a filter, so we enforce it. Call this at each of its calls.
 */
void unseen_enforce_strict_mode(pid_t tid);
