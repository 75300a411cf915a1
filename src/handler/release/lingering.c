/* What outlasts a process for as long as its address space is kept. */
#include "handler/release/lingering.h"

#include <fnmatch.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#define MAX_LOCKS_VISITED 64
#define FLOCK_ATTEMPTS 4
#define MAX_FDS_VISITED 4096

/* A POSIX lock belongs to a process, and ends with it. The kernel names one lock at a time, so look on both sides. */
static bool has_ofd_lock(int fd, struct range range, unsigned *visits_left)
{
	if (range_bytes(range) == 0)
		return false;
	struct flock lock = { .l_type = F_WRLCK, .l_start = range.start, .l_len = range_bytes(range) };
	if (*visits_left == 0 || fcntl(fd, F_OFD_GETLK, &lock) < 0)
		return true;
	if (lock.l_type == F_UNLCK)
		return false;
	if (lock.l_pid == -1)
		return true;

	*visits_left -= 1;
	if (has_ofd_lock(fd, (struct range){ .start = range.start, .end = lock.l_start }, visits_left))
		return true;
	return lock.l_len > 0 &&
	       has_ofd_lock(fd, (struct range){ .start = lock.l_start + lock.l_len, .end = range.end }, visits_left);
}

/*
 * Only taking a flock shows whether there is one. /proc/locks would tell too, but reading it takes longer than all the
 * rest of an early release. Another handler may be trying the same file just now, so a failure has to repeat.
 */
static bool has_flock(int fd)
{
	for (int attempt = 0; attempt < FLOCK_ATTEMPTS; attempt++) {
		if (flock(fd, LOCK_EX | LOCK_NB) >= 0)
			return false;
		clock_sleep(MSEC / 4);
	}
	return true;
}

/* A JVM locks this file of counters. It is named by the PID, and a JVM that finds its name locked does without. */
static bool is_jvm_counters(const struct process *process, const struct mapping *mapping)
{
	AUTO_FREE char *link = mapping_link(mapping), *path = read_link_at(process->dir_fd, link);
	AUTO_FREE char *pattern =
		text_format("*/hsperfdata_*/%" PRIu64, status_innermost_id(process->status, "NStgid:"));
	return path && fnmatch(pattern, path, 0) == 0;
}

bool lock_may_linger(const struct process *process, const struct mapping *mapping)
{
	if (is_jvm_counters(process, mapping))
		return false;
	AUTO_CLOSE int fd = mapping_open(mapping, process->dir_fd);
	if (fd < 0)
		return true;
	return has_ofd_lock(fd, (struct range){ .end = INT64_MAX }, &(unsigned){ MAX_LOCKS_VISITED }) || has_flock(fd);
}

/*
 * PostgreSQL refuses to start while anyone is attached to the segment of the server before it. That concerns its main
 * process. A backend has only inherited the segment, and its parent, which lives on, removes that and makes a new one.
 */
bool attachment_may_linger(const struct process *process, const struct mapping *mapping)
{
	AUTO(process_close) struct process parent = PROCESS_NONE;
	if (process_open_parent(&parent, process) < 0 || process_is_dumping(&parent, -1))
		return true;

	AUTO_FREE char *link = mapping_link(mapping);
	struct stat file;
	return fstatat(parent.dir_fd, link, &file, 0) < 0 || file.st_dev != mapping->device ||
	       file.st_ino != mapping->inode;
}

bool ring_is_idle(const char *fdinfo)
{
	/*
	 * A request that repeats, such as an accept, may have completed as often as others have not. It is in
	 * this list.
	 */
	const char *polls = strstr(fdinfo, "\nPollList:\n");
	if (!polls || !text_after(polls, "\nPollList:\nCqOverflowList:"))
		return false;

	uint64_t submitted = text_field_number(fdinfo, "CachedSqHead:");
	return submitted != UNKNOWN && submitted == text_field_number(fdinfo, "CachedCqTail:") &&
	       text_field_number(fdinfo, "UserFiles:") == 0 && text_field_number(fdinfo, "UserBufs:") == 0 &&
	       text_after(text_field(fdinfo, "SqThread:") ?: "", "-1");
}

/* Node has such a ring only to send several calls at once, and waits for them. So it is idle. */
bool ring_may_linger(const struct process *process, const struct mapping *mapping)
{
	AUTO_DIR DIR *fds = dir_open(process->dir_fd, "fdinfo");
	const char *name;
	for (size_t count = 0; fds && count < MAX_FDS_VISITED && (name = dir_next(fds)); count++) {
		AUTO_FREE char *link = text_format("fd/%s", name), *target = read_link_at(process->dir_fd, link);
		AUTO_FREE char *fdinfo = NULL;
		if (streq(target, "anon_inode:[io_uring]") && read_text_at(dirfd(fds), name, MIB, &fdinfo) > 0 &&
		    text_field_number(fdinfo, "ino:") == mapping->inode)
			return !ring_is_idle(fdinfo);
	}
	return true;
}

enum hold_reason descriptors_check(const struct process *process)
{
	AUTO_DIR DIR *fds = dir_open(process->dir_fd, "fd");
	if (!fds)
		return HOLD_SHARERS_UNKNOWN;
	const char *name;
	for (size_t count = 0; count < MAX_FDS_VISITED && (name = dir_next(fds)); count++) {
		AUTO_FREE char *target = read_link_at(dirfd(fds), name);
		if (streq(target, "anon_inode:[userfaultfd]"))
			return HOLD_USERFAULTFD;
		if (!streq(target, "anon_inode:[io_uring]"))
			continue;

		AUTO_FREE char *path = text_format("fdinfo/%s", name), *fdinfo = NULL;
		if (read_text_at(process->dir_fd, path, MIB, &fdinfo) <= 0 || !ring_is_idle(fdinfo))
			return HOLD_RING;
	}
	return HOLD_NONE;
}
