/* What a process was using when it died. All of this is read while it is held, so each part is one or a few calls. */
#include "process/state.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "process/room_limits.h"

#define MAX_COUNTED_FILES 65536
/* Each listed file takes about 10 us of the hold, and each line of the maps 1 us. */
#define MAX_LISTED_FILES 64
#define MAX_FDINFO_BYTES 256
#define MAX_TEXT_BYTES (16 * KIB)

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
	AUTO_FREE char *limits = NULL;
	read_text_at(process->dir_fd, "limits", 16 * KIB, &limits);

	struct process_state state = {
		.threads = text_field_number(process->status, "Threads:"),
		.uptime_usec = UNKNOWN,
		.rss_bytes = process_status_bytes(process, "VmRSS:"),
		.memory_limit_bytes = process_memory_limit(process->dir_fd),
		.open_files = count_open_files(process),
		.open_files_limit = text_field_number(limits, "Max open files"),
	};
	uint64_t start_usec = process_start_usec(process);
	if (start_usec > 0)
		state.uptime_usec = sub_or_zero(clock_realtime(), start_usec);
	return state;
}

/* Its first whole lines. */
static char *read_first_lines(int dir_fd, const char *path, size_t max_bytes)
{
	char *text = NULL;
	if (read_text_at(dir_fd, path, max_bytes, &text) <= 0)
		return text;
	char *last_break = strrchr(text, '\n');
	if (last_break)
		last_break[1] = '\0';
	return text;
}

/* For each, "NUMBER:PATH" and then its fdinfo, with an empty line between two. */
static char *list_open_files(const struct process *process)
{
	char *text = NULL;
	AUTO_DIR DIR *dir = dir_open(process->dir_fd, "fd");
	const char *number;
	for (size_t count = 0; count < MAX_LISTED_FILES && (number = dir_next(dir)); count++) {
		AUTO_FREE char *link = read_link_at(dirfd(dir), number), *path = text_one_line(link ?: "");
		AUTO_FREE char *name = text_format("fdinfo/%s", number), *info = NULL;
		/* That of an epoll or the like lists all that it watches, which may take long. */
		if (!text_after(path, "anon_inode:"))
			info = read_first_lines(process->dir_fd, name, MAX_FDINFO_BYTES);
		if (text)
			text_append(&text, "\n");
		text_append(&text, "%s:%.256s\n%s", number, path, info ?: "");
	}
	return text;
}

struct proc_texts process_read_texts(const struct process *process)
{
	return (struct proc_texts){
		.open_fds = list_open_files(process),
		.status = must(strndup(process->status, MAX_TEXT_BYTES)),
		.limits = read_first_lines(process->dir_fd, "limits", MAX_TEXT_BYTES),
		.maps = read_first_lines(process->dir_fd, "maps", MAX_TEXT_BYTES),
	};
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
