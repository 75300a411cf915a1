/* A mapping keeps its filesystem mounted and in use. This knows the filesystems on which that harms nobody. */
#pragma once

#include "config/settings.h"
#include "handler/release/reasons.h"
#include "process/process.h"

/* For one of the process's mapped files, which may have been opened with O_PATH. It must not be a remote one. */
enum hold_reason filesystem_check(const struct process *process, int fd, const struct statx *file);
/* Whether the process or its neighbours can fill a tmpfs with huge pages. */
bool filesystems_have_huge_tmpfs(const struct process *process);

/* What the store's filesystem is, as far as the kernel has that cached. Nothing here waits for a disk or a server. */
struct store_place {
	uint64_t total_blocks; /* by which it is known again; 0 for a remote one, or UNKNOWN */
	bool is_in_memory;
	struct disk_size keep_free;
};

struct store_place store_place_find(const struct settings *settings);
