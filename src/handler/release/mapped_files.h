/*
 * What the old address space keeps alive beside its own pages: every file that it maps.
 *
 * Each needs room for a second copy on its filesystem, since the successor may delete it and make it anew. A flock or
 * an OFD lock would outlive the process, so the check takes a flock for an instant on each mapped file that is no
 * program or library. POSIX locks, and those of a deleted file or a JVM's hsperfdata, do no harm.
 */
#pragma once

#include "handler/release/reasons.h"
#include "process/modules.h"
#include "process/room_limits.h"

/*
 * HOLD_NONE if each is known to be harmless. A successor may delete them and make them anew, so their blocks are added
 * to the limits of their filesystems. Gives how many bytes of them lie in memory.
 */
enum hold_reason mapped_files_check(const struct process *process, const struct modules *modules, struct limits *limits,
                                    uint64_t *ret_memory_bytes);
