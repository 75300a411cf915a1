/* All of this runs in the watcher, while the thread is stopped. */
#include "cli/watch/unseen.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "base/log.h"
#include "base/map.h"
#include "cli/living/living.h"
#include "cli/watch/tree.h"

#define SEARCHED_BYTES_OF_MAPPING (32 * MIB)

static bool lacks_ids(const struct statx *file, const char *status)
{
	/* Each line has the real ID, and then the effective one. */
	unsigned uid = file->stx_uid, gid = file->stx_gid;
	sscanf(text_field(status, "Uid:") ?: "", "%*u %u", &uid);
	sscanf(text_field(status, "Gid:") ?: "", "%*u %u", &gid);
	return ((file->stx_mode & S_ISUID) && uid != file->stx_uid) ||
	       ((file->stx_mode & S_ISGID) && gid != file->stx_gid);
}

void unseen_check_rights(pid_t pid)
{
	AUTO_FREE char *link = text_format("/proc/%d/exe", pid);
	struct statx file = { 0 };
	statx(AT_FDCWD, link, AT_STATX_DONT_SYNC, STATX_MODE | STATX_UID | STATX_GID, &file);
	bool has_capabilities = getxattr(link, "security.capability", NULL, 0) > 0;
	if (!has_capabilities && !(file.stx_mode & (S_ISUID | S_ISGID)))
		return;

	AUTO_FREE char *status = status_read(pid), *path = read_link_at(AT_FDCWD, link);
	bool lacks_capabilities = has_capabilities && strtoull(text_field(status, "CapPrm:") ?: "1", NULL, 16) == 0;
	if (lacks_capabilities || lacks_ids(&file, status))
		log_line(LOG_WARNING,
		         "corecatch: %s %s, and runs without its extra rights because it is watched; run it outside "
		         "\"corecatch run\", or run that as root.",
		         path ?: link, lacks_capabilities ? "has file capabilities" : "is a set-id program");
}

static int open_process(struct process *ret, pid_t pid)
{
	AUTO_CLOSE int proc_fd = open_at(AT_FDCWD, "/proc", O_PATH | O_DIRECTORY, 0);
	return process_open(ret, proc_fd, pid, pid);
}

void unseen_prepare_parent(pid_t pid)
{
	bool is_main_thread = syscall(SYS_tgkill, pid, pid, 0) == 0;
	AUTO_FREE char *status = is_main_thread ? status_read(pid) : NULL;
	AUTO(process_close) struct process parent = PROCESS_NONE;
	if (status && open_process(&parent, known_or(text_field_number(status, "PPid:"), 0)) >= 0 &&
	    !status_has_signal(parent.status, "SigCgt:", SIGCHLD))
		living_renew_timed_waits(&parent);
}

/* In the memory that it can write to, or in the rest. */
static bool memory_has_text(const struct process *process, bool is_writable, const char *text)
{
	AUTO_CLOSE int fd = open_at(process->dir_fd, "mem", O_RDONLY, 0);
	AUTO_FREE char *bytes = must(malloc(SEARCHED_BYTES_OF_MAPPING));
	FOREACH_N(mapping, process->maps.items, process->maps.count) {
		if (!mapping->readable || mapping->shared || mapping->writable != is_writable)
			continue;
		ssize_t length = pread(fd, bytes, MIN(range_bytes(mapping->memory), SEARCHED_BYTES_OF_MAPPING),
		                       mapping->memory.start);
		if (length > 0 && memmem(bytes, length, text, strlen(text)))
			return true;
	}
	return false;
}

/*
 * Such a program, as one with doctest, looks up its TracerPid just before each break. So its code has that word, its
 * memory has our PID behind it, and the thread has read something since its last break.
 */
bool unseen_is_break_into_debugger(pid_t tid)
{
	static struct map reads_at_last_break;

	AUTO(process_close) struct process process = PROCESS_NONE;
	AUTO_FREE char *line = text_format("TracerPid:\t%d\n", getpid()), *path = text_format("task/%d/io", tid),
		       *counts = NULL;
	if (open_process(&process, tid) < 0 || process_load_maps(&process) < 0 ||
	    !memory_has_text(&process, false, "TracerPid") || !memory_has_text(&process, true, line))
		return false;
	read_text_at(process.dir_fd, path, KIB, &counts);
	uint64_t reads = text_field_number(counts, "syscr:");
	if (reads_at_last_break.count == 0)
		log_line(LOG_NOTICE, "corecatch: PID %d takes \"run\" for a debugger, and breaks into it. It goes on.",
		         tid);
	return TAKE(map_add(&reads_at_last_break, path)->number, reads) != reads || reads == UNKNOWN;
}

void unseen_enforce_strict_mode(pid_t tid)
{
	struct __ptrace_syscall_info call = { 0 };
	ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof(call), &call);
	uint64_t number = call.entry.nr;
	if (call.op == PTRACE_SYSCALL_INFO_ENTRY && number != SYS_read && number != SYS_write && number != SYS_exit &&
	    number != SYS_rt_sigreturn)
		kill(tid, SIGKILL);
}
