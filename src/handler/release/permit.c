/* The checks before an early release, from the cheapest on. */
#include "handler/release/permit.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/text.h"
#include "handler/release/filesystems.h"
#include "handler/release/lingering.h"
#include "handler/release/mapped_files.h"
#include "process/memory.h"

/* A successor's huge pages round each of its larger mappings up to this. */
#define HUGE_PAGE_BYTES (2 * MIB)

/* Going through a mapping and freeing it takes about as long as copying a page. */
static bool is_too_small_to_gain(const struct process *process)
{
	return process_private_bytes(process) + process->maps.count * page_bytes() < EARLY_THRESHOLD_BYTES;
}

static enum hold_reason check_sharers(const struct process *process)
{
	AUTO_DIR DIR *proc = dir_open(AT_FDCWD, "/proc");
	if (!proc || syscall(SYS_kcmp, process->tid, process->tid, KCMP_VM, 0, 0) != 0)
		return HOLD_SHARERS_UNKNOWN;

	uint64_t pid;
	for (const char *name; (name = dir_next(proc));)
		if (text_to_number(name, &pid) && (pid_t)pid != process->pid &&
		    syscall(SYS_kcmp, process->tid, (pid_t)pid, KCMP_VM, 0, 0) == 0)
			return HOLD_SHARER;
	return descriptors_check(process);
}

/* A successor is likely to pass through the same peak as the process did, such as while it loads its data. */
static uint64_t successor_bytes(const struct process *process, uint64_t shared_bytes)
{
	uint64_t touched_shared_bytes = process_status_bytes(process, "RssShmem:");
	uint64_t peak_bytes = sub_or_zero(process_status_bytes(process, "VmHWM:"),
	                                  process_status_bytes(process, "RssFile:") + touched_shared_bytes);
	uint64_t bytes = MAX(process_private_bytes(process), peak_bytes) + MAX(shared_bytes, touched_shared_bytes) +
	                 process_status_bytes(process, "VmPTE:");
	return bytes + bytes / 4 + 2 * HUGE_PAGE_BYTES;
}

static bool has_cgroup_limit(const struct limits *limits)
{
	FOREACH_N(limit, limits->items, limits->count)
		if (limit->kind == LIMIT_CGROUP)
			return true;
	return false;
}

static enum hold_reason find_limits(struct permit *permit, const struct process *process, uint64_t shared_bytes)
{
	/* Reading a page that is in swap brings it back, beside the successor. */
	uint64_t needed_bytes = successor_bytes(process, shared_bytes) + process_status_bytes(process, "VmSwap:");
	limits_add_nodes(&permit->limits, process, needed_bytes);
	if (limits_add_memory_of(&permit->limits, process->dir_fd, needed_bytes) < 0 ||
	    limits_add_commit(&permit->limits, process) < 0)
		return HOLD_ROOM_UNKNOWN;

	/* One call of fallocate() takes such memory faster than the watch can give the old memory up. */
	if (has_cgroup_limit(&permit->limits) && filesystems_have_huge_tmpfs(process))
		return HOLD_HUGE_TMPFS;
	return HOLD_NONE;
}

static void take_leases(struct permit *permit, const struct process *process)
{
	leases_take(&permit->leases, process);
	FOREACH_N(limit, permit->limits.items, permit->limits.count)
		if (limit->kind == LIMIT_MACHINE || limit->kind == LIMIT_COMMIT)
			limit->needed_bytes += permit->leases.bytes;
}

struct permit permit_ask(const struct process *process, const struct modules *modules, enum hold_reason role,
                         enum release release)
{
	struct permit permit = PERMIT_NONE;
	if (release == RELEASE_HOLD)
		return permit;

	permit.refusal = HOLD_NONE;
	if (release == RELEASE_AUTO && is_too_small_to_gain(process))
		permit.refusal = HOLD_TOO_SMALL;
	else if (release == RELEASE_AUTO)
		permit.refusal = role;

	uint64_t shared_bytes = 0;
	if (permit.refusal == HOLD_NONE)
		permit.refusal = mapped_files_check(process, modules, &permit.limits, &shared_bytes);
	if (permit.refusal == HOLD_NONE)
		permit.refusal = check_sharers(process);
	if (permit.refusal == HOLD_NONE)
		permit.refusal = find_limits(&permit, process, shared_bytes);
	if (permit.refusal != HOLD_NONE) {
		permit_close(&permit);
		return permit;
	}

	take_leases(&permit, process);
	permit.oom_score_fd = open_at(process->dir_fd, "oom_score_adj", O_WRONLY, 0);
	return permit;
}

void permit_close(struct permit *permit)
{
	fd_close(&permit->oom_score_fd);
	limits_close(&permit->limits);
	leases_close(&permit->leases);
}
