/* The checks before an early release. When one cannot tell, it refuses. */
#include "transfer/early_checks.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/text.h"
#include "process/lingering.h"
#include "process/memory.h"

#define MAX_MAPPED_FILES 4096
#define MAX_STEADY_MAPPINGS 64
#define MIN_STEADY_BYTES MIB
#define NSEC_PER_USEC 1000

static uint64_t private_bytes(const struct process *process)
{
	return process_status_bytes(process, "RssAnon:") + process_status_bytes(process, "VmSwap:");
}

static enum hold_reason check_gain(const struct process *process)
{
	/* Going through a mapping and freeing it takes about as long as copying a page. */
	if (private_bytes(process) + process->maps.count * page_bytes() < EARLY_THRESHOLD_BYTES)
		return HOLD_TOO_SMALL;
	if (process_has_terminal(process))
		return HOLD_TERMINAL;
	return HOLD_NONE;
}

static enum hold_reason check_backing(const struct process *process, const struct mapping *mapping)
{
	if (mapping->backing == BACKING_SYSV && attachment_may_linger(process, mapping))
		return HOLD_SYSV;
	if (mapping->backing == BACKING_RING && ring_may_linger(process, mapping))
		return HOLD_RING;
	if (mapping->backing == BACKING_HUGE_ANONYMOUS || mapping->backing == BACKING_HUGE_FILE)
		return HOLD_HUGE_PAGES;
	if (mapping->backing == BACKING_REMOTE)
		return HOLD_REMOTE_FILE;
	if (mapping->backing == BACKING_DEVICE)
		return HOLD_DEVICE;
	return HOLD_NONE;
}

/* The loader opens a program and its libraries itself, and locks none of them. */
static bool is_in_module(const struct modules *modules, const struct mapping *mapping)
{
	size_t index = range_search(modules->items, modules->count, sizeof(struct module), mapping->memory.start);
	return index < modules->count && range_has(modules->items[index].memory, mapping->memory.start) &&
	       !mapping->shared;
}

static enum hold_reason check_mappings(const struct process *process, const struct modules *modules)
{
	const struct mapping *last = NULL;
	size_t count = 0;
	FOREACH_N(mapping, process->maps.items, process->maps.count) {
		if (mapping->device == 0 ||
		    (last && mapping_has_same_file(last, mapping) && last->backing == mapping->backing))
			continue;
		enum hold_reason reason = check_backing(process, mapping);
		if (reason != HOLD_NONE)
			return reason;
		if (is_in_module(modules, mapping))
			continue;

		last = mapping;
		if (++count > MAX_MAPPED_FILES)
			return HOLD_MANY_FILES;
		bool has_file = mapping->backing == BACKING_FILE || mapping->backing == BACKING_SHARED_MEMORY;
		if (has_file && lock_may_linger(process, mapping))
			return HOLD_LOCK;
	}
	return HOLD_NONE;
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
	return HOLD_NONE;
}

/* One mapping keeps all of a shared segment alive, however little of it this process has touched. */
static uint64_t shared_bytes(const struct process *process)
{
	uint64_t bytes = 0;
	FOREACH_N(mapping, process->maps.items, process->maps.count) {
		struct stat file;
		bool is_memory = mapping->backing == BACKING_SHARED_MEMORY || mapping->backing == BACKING_SYSV;
		if (is_memory && mapping->file_fd >= 0 && fstat(mapping->file_fd, &file) >= 0)
			bytes += MIN(range_bytes(mapping->memory), (uint64_t)file.st_blocks * 512);
	}
	return MAX(bytes, process_status_bytes(process, "RssShmem:"));
}

static enum hold_reason find_limits(struct early_permit *permit, const struct process *process)
{
	uint64_t bytes = private_bytes(process) + shared_bytes(process) + process_status_bytes(process, "VmPTE:");
	permit->successor_bytes = bytes + bytes / 8;

	AUTO_FREE char *cgroups = NULL;
	AUTO_CLOSE int root_fd = open_at(AT_FDCWD, "/sys/fs/cgroup", O_PATH | O_DIRECTORY, 0);
	if (read_text_at(process->dir_fd, "cgroup", 64 * KIB, &cgroups) < 0 ||
	    memory_limits_open(&permit->limits, cgroups, root_fd) < 0)
		return HOLD_MEMORY_UNKNOWN;
	return HOLD_NONE;
}

/* A JVM has its mapped files dumped too, and they are over 100 MiB. Most programs have none dumped. */
static void find_steady_mappings(struct early_permit *permit, const struct process *process)
{
	if (!(process->maps.coredump_filter & DUMP_FILE_PRIVATE))
		return;

	uint64_t start_nsec = process_start_usec(process) * NSEC_PER_USEC;
	FOREACH_N(mapping, process->maps.items, process->maps.count) {
		if (mapping->backing != BACKING_FILE || mapping->writable ||
		    range_bytes(mapping->memory) < MIN_STEADY_BYTES || permit->steady_count == MAX_STEADY_MAPPINGS ||
		    mapping_is_shared(mapping, process->dir_fd))
			continue;

		AUTO_CLOSE int fd = mapping_open(mapping, process->dir_fd);
		struct file_stamp stamp;
		if (fd >= 0 && file_stamp_take(fd, &stamp) >= 0 && stamp.changed_nsec < start_nsec)
			*APPEND(permit->steady, permit->steady_count) = (struct steady_mapping){
				.memory = mapping->memory, .fd = TAKE(fd, -1), .stamp = stamp
			};
	}
}

struct early_permit early_check(const struct process *process, const struct modules *modules, enum release release)
{
	struct early_permit permit = EARLY_PERMIT_NONE;
	if (release == RELEASE_HOLD)
		return permit;

	permit.refusal = HOLD_NONE;
	if (release == RELEASE_AUTO)
		permit.refusal = check_gain(process);
	if (permit.refusal == HOLD_NONE)
		permit.refusal = check_mappings(process, modules);
	if (permit.refusal == HOLD_NONE)
		permit.refusal = check_sharers(process);
	if (permit.refusal == HOLD_NONE)
		permit.refusal = find_limits(&permit, process);
	if (permit.refusal == HOLD_NONE) {
		find_steady_mappings(&permit, process);
		permit.oom_score_fd = open_at(process->dir_fd, "oom_score_adj", O_WRONLY, 0);
	}
	return permit;
}

void early_permit_close(struct early_permit *permit)
{
	fd_close(&permit->oom_score_fd);
	memory_limits_close(&permit->limits);
	FOREACH_N(steady, permit->steady, permit->steady_count)
		fd_close(&steady->fd);
	free(permit->steady);
	*permit = EARLY_PERMIT_NONE;
}

bool early_permit_defers(const struct early_permit *permit, const struct mapping *mapping)
{
	if (mapping->backing == BACKING_ANONYMOUS)
		return true;
	size_t index = range_search(permit->steady, permit->steady_count, sizeof(struct steady_mapping),
	                            mapping->memory.start);
	return index < permit->steady_count && permit->steady[index].memory.start == mapping->memory.start;
}

bool early_permit_files_are_unchanged(const struct early_permit *permit)
{
	FOREACH_N(steady, permit->steady, permit->steady_count) {
		struct file_stamp stamp;
		if (file_stamp_take(steady->fd, &stamp) < 0 || !file_stamp_holds(&steady->stamp, &stamp))
			return false;
	}
	return true;
}
