/* Whether a process's memory may outlive it without harm to its successor, or to the core. */
#pragma once

#include "config/settings.h"
#include "policy/holding.h"
#include "process/headroom.h"
#include "process/modules.h"

/* A large, read-only mapping of a file that has not changed since the process started. It can be read afterwards. */
struct steady_mapping {
	struct range memory;
	int fd;
	struct file_stamp stamp;
};

struct early_permit {
	enum hold_reason refusal; /* HOLD_NONE if every check has passed; only then is the rest filled */
	int oom_score_fd;
	uint64_t successor_bytes; /* that its successor will need while the old memory is still there */
	struct memory_limits limits;
	struct steady_mapping *steady; /* by address */
	size_t steady_count;
};

#define EARLY_PERMIT_NONE ((struct early_permit){ .refusal = HOLD_BY_SETTING, .oom_score_fd = -1 })

/* It needs all of root's privileges. The room for a second copy is checked later, by early_room.h. */
struct early_permit early_check(const struct process *process, const struct modules *modules, enum release release);
void early_permit_close(struct early_permit *permit);

/* Whether the mapping stays as it is once the process has gone. */
bool early_permit_defers(const struct early_permit *permit, const struct mapping *mapping);
bool early_permit_files_are_unchanged(const struct early_permit *permit);
