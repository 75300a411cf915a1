/* What a process was using when it died. All of this is read while it is held, so each part is one or a few calls. */
#include "process/state.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#define MAX_COUNTED_FILES 65536

static uint64_t count_open_files(const struct process *process)
{
	/* From Linux 6.2 on, the folder's size is their number. */
	struct stat folder;
	if (fstatat(process->dir_fd, "fd", &folder, 0) >= 0 && folder.st_size > 0)
		return folder.st_size;

	AUTO_DIR DIR *dir = dir_open(process->dir_fd, "fd");
	uint64_t count = 0;
	while (count <= MAX_COUNTED_FILES && dir_next(dir))
		count++;
	if (!dir || count > MAX_COUNTED_FILES)
		return UNKNOWN;
	return count;
}

struct process_state process_read_state(const struct process *process)
{
	AUTO_FREE char *limits = NULL, *cgroups = NULL;
	read_text_at(process->dir_fd, "limits", 16 * KIB, &limits);
	read_text_at(process->dir_fd, "cgroup", 64 * KIB, &cgroups);
	AUTO_CLOSE int cgroup_root_fd = open_at(AT_FDCWD, "/sys/fs/cgroup", O_PATH | O_DIRECTORY, 0);

	struct process_state state = {
		.threads = text_field_number(process->status, "Threads:"),
		.uptime_usec = UNKNOWN,
		.rss_bytes = process_status_bytes(process, "VmRSS:"),
		.memory_limit_bytes = cgroup_memory_limit(cgroups ?: "", cgroup_root_fd),
		.open_files = count_open_files(process),
		.open_files_limit = text_field_number(limits, "Max open files"),
	};
	uint64_t start_usec = process_start_usec(process);
	if (start_usec > 0)
		state.uptime_usec = sub_or_zero(clock_realtime(), start_usec);
	return state;
}

/* Its status has the same thread's ID in each namespace, but takes longer to read. */
static uint64_t find_inner_tid(int tasks_fd, const char *tid)
{
	AUTO_FREE char *path = text_format("%s/status", tid), *status = NULL;
	read_text_at(tasks_fd, path, MIB, &status);
	return status_innermost_id(status, "NSpid:");
}

void process_each_thread_name(const struct process *process,
                              void (*visit)(uint64_t tid, const char *name, void *context), void *context)
{
	bool has_own_ids = status_innermost_id(process->status, "NSpid:") != (uint64_t)process->tid;
	AUTO_DIR DIR *tasks = dir_open(process->dir_fd, "task");
	const char *entry;
	for (size_t count = 0; tasks && count < THREAD_NAMES_MAX && (entry = dir_next(tasks)); count++) {
		AUTO_FREE char *path = text_format("%s/comm", entry), *name = read_line_at(dirfd(tasks), path);
		uint64_t tid = UNKNOWN;
		if (has_own_ids)
			tid = find_inner_tid(dirfd(tasks), entry);
		else
			text_to_number(entry, &tid);
		if (name && tid != UNKNOWN)
			visit(tid, name, context);
	}
}

uint64_t machine_count_oom_kills(void)
{
	AUTO_FREE char *text = NULL;
	read_text_at(AT_FDCWD, "/proc/vmstat", 64 * KIB, &text);
	return known_or(text_field_number(text, "oom_kill "), 0);
}
