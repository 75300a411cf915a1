/* Why a process is held until its memory has been read, and not released early. */
#pragma once

#include "base/base.h"

/* From this size on, Release=auto releases early. Measured: see docs/benchmark.md. */
#define EARLY_THRESHOLD_BYTES (8 * MIB)

enum hold_reason {
	HOLD_NONE,
	HOLD_BY_SETTING,
	HOLD_TOO_SMALL,
	HOLD_NOT_DIRECT,
	HOLD_ARCHITECTURE,

	/* Who waits for it. */
	HOLD_TERMINAL,
	HOLD_COMMAND,
	HOLD_WRAPPER,

	/* The room for a second copy. */
	HOLD_MACHINE_MEMORY,
	HOLD_NODE_MEMORY,
	HOLD_CGROUP_MEMORY,
	HOLD_COMMIT_LIMIT,
	HOLD_FILE_SPACE,
	HOLD_HUGE_TMPFS,
	HOLD_ROOM_UNKNOWN,

	/* What its address space would keep alive. */
	HOLD_SYSV,
	HOLD_HUGE_PAGES,
	HOLD_REMOTE_FILE,
	HOLD_RING,
	HOLD_DEVICE,
	HOLD_UNKNOWN_FILESYSTEM,
	HOLD_PASSING_MOUNT,
	HOLD_INDEXED_OVERLAY,
	HOLD_LOCK,
	HOLD_MANY_FILES,
	HOLD_USERFAULTFD,
	HOLD_SHARER,
	HOLD_SHARERS_UNKNOWN,

	/* The release itself. */
	HOLD_PAGES_NOT_SAVED,
	HOLD_NO_PRIVATE_MEMORY,
	HOLD_NOT_TAKEN,
	HOLD_RAN_SHORT,
	HOLD_NOT_PARKED,
	HOLD_USERFAULTFD_DENIED,
	HOLD_NOT_SHIELDED,
	HOLD_DUMP_ABORTED,
	HOLD_REASON_COUNT
};

/* A clause, as the record's not_early has it. NULL for HOLD_NONE. */
const char *hold_reason_text(enum hold_reason reason);
/* What would change it, or NULL. */
const char *hold_reason_remedy(enum hold_reason reason);
