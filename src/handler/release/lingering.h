/*
 * A mapping keeps its file open. So some things that a process holds linger for as long as its address space does, and
 * could stand in a successor's way. These tell whether that is so for one mapping. When they cannot tell, they say yes.
 */
#pragma once

#include "handler/release/reasons.h"
#include "process/process.h"

/* A flock or an OFD lock on the mapped file. */
bool lock_may_linger(const struct process *process, const struct mapping *mapping);
/* Being attached to a SysV segment that a successor might look at. */
bool attachment_may_linger(const struct process *process, const struct mapping *mapping);
/* The requests and the registered files of an io_uring, such as a listening socket. */
bool ring_may_linger(const struct process *process, const struct mapping *mapping);
/*
 * Two kinds of descriptor can change memory that no mapping marks. Whoever else has a userfaultfd of the process can
 * fill its pages. An io_uring may have its rings in ordinary memory, and the exit completes its requests there.
 */
enum hold_reason descriptors_check(const struct process *process);

/* Takes the text of an io_uring's fdinfo. */
bool ring_is_idle(const char *fdinfo);
