/* The checks of Release=early. Each gives NULL, or why the process has to be held. When one cannot tell, it refuses. */
#include "transfer/early_checks.h"

#include <linux/kcmp.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/text.h"

#define MAX_MAPPED_FILES 4096

static const char *check_mappings(const struct process *process)
{
	static const char *const refusals[] = {
		[BACKING_SYSV] = "it has SysV shared memory",
		[BACKING_HUGE_ANONYMOUS] = "it has huge pages, which its successor would need",
		[BACKING_HUGE_FILE] = "it has huge pages, which its successor would need",
		[BACKING_REMOTE] = "it maps a file of a FUSE or network filesystem",
		[BACKING_RING] = "it maps an io_uring or AIO ring",
		[BACKING_DEVICE] = "it maps a device",
	};

	FOREACH_N(mapping, process->maps.items, process->maps.count)
		if (refusals[mapping->backing])
			return refusals[mapping->backing];
	return NULL;
}

/* The old memory stays charged while the successor fills its own. */
static const char *check_memory(const struct process *process)
{
	uint64_t needed = process_status_bytes(process, "RssAnon:") + process_status_bytes(process, "RssShmem:") +
	                  process_status_bytes(process, "VmSwap:") + process_status_bytes(process, "VmPTE:");
	needed += needed / 8;

	AUTO_FREE char *meminfo = NULL, *cgroups = NULL;
	read_text_at(AT_FDCWD, "/proc/meminfo", 16 * KIB, &meminfo);
	if (known_or(text_field_number(meminfo, "MemAvailable:"), 0) * KIB < needed)
		return "the machine has no memory for a second copy of it";

	AUTO_CLOSE int root_fd = open_at(AT_FDCWD, "/sys/fs/cgroup", O_PATH | O_DIRECTORY, 0);
	if (read_text_at(process->dir_fd, "cgroup", 64 * KIB, &cgroups) < 0 ||
	    cgroup_memory_room(cgroups, root_fd) < needed)
		return "its cgroup has no memory for a second copy of it";
	return NULL;
}

/* /proc/locks would tell too, but reading it waits for an RCU grace period, longer than all the rest takes. */
static bool may_be_locked(const struct process *process, const struct mapping *mapping)
{
	AUTO_CLOSE int fd = mapping_open(mapping, process->dir_fd);
	if (fd == -EBADF)
		return false; /* /dev/zero */

	/* The process's own POSIX locks end with it. An OFD lock or a flock lasts as long as the mapping. */
	struct flock lock = { .l_type = F_WRLCK };
	if (fd < 0 || fcntl(fd, F_OFD_GETLK, &lock) < 0)
		return true;
	if (lock.l_type != F_UNLCK && lock.l_pid != process->pid)
		return true;
	return flock(fd, LOCK_EX | LOCK_NB) < 0;
}

static const char *check_locks(const struct process *process)
{
	const struct mapping *last = NULL;
	size_t count = 0;
	FOREACH_N(mapping, process->maps.items, process->maps.count) {
		if (mapping->inode == 0 || (last && mapping_has_same_file(last, mapping)))
			continue;
		if (++count > MAX_MAPPED_FILES)
			return "it maps too many files to check them for locks";
		if (may_be_locked(process, mapping))
			return "it maps a file with a lock that would outlive it";
		last = mapping;
	}
	return NULL;
}

static const char *check_sharers(const struct process *process)
{
	AUTO_DIR DIR *proc = dir_open(AT_FDCWD, "/proc");
	if (!proc || syscall(SYS_kcmp, process->tid, process->tid, KCMP_VM, 0, 0) != 0)
		return "this kernel cannot tell whether another process shares its memory";

	uint64_t pid;
	for (const char *name; (name = dir_next(proc));)
		if (text_to_number(name, &pid) && (pid_t)pid != process->pid &&
		    syscall(SYS_kcmp, process->tid, (pid_t)pid, KCMP_VM, 0, 0) == 0)
			return "another process shares its address space";
	return NULL;
}

struct early_permit early_check(const struct process *process)
{
	static const char *(*const checks[])(const struct process *) = {
		check_mappings,
		check_memory,
		check_locks,
		check_sharers,
	};

	FOREACH(check, checks) {
		const char *refusal = (*check)(process);
		if (refusal)
			return (struct early_permit){ .refusal = refusal, .oom_score_fd = -1 };
	}
	return (struct early_permit){ .oom_score_fd = open_at(process->dir_fd, "oom_score_adj", O_WRONLY, 0) };
}

void early_permit_close(struct early_permit *permit)
{
	fd_close(&permit->oom_score_fd);
}
