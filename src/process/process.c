/* A process, through /proc: opening it, making sure that it is the right one, and its facts. */
#include "process/process.h"

#include <limits.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "process/memory.h"

#define MAX_STATUS_BYTES MIB /* it lists every group */
#define MAX_CMDLINE_BYTES (4 * KIB)
/* A JVM's class path may be long, and its main class comes after it. */
#define MAX_ARGUMENT_BYTES (256 * KIB)
#define STAT_TERMINAL 7
#define STAT_FLAGS 9
#define STAT_START_TICKS 22
#define STAT_EXIT_CODE 52
#define FLAG_FORKED 0x40      /* the kernel's PF_FORKNOEXEC */
#define FLAG_DUMPS_CORE 0x200 /* the kernel's PF_DUMPCORE */

int process_open(struct process *ret, int proc_fd, pid_t pid, pid_t tid)
{
	AUTO(process_close) struct process process = PROCESS_NONE;
	process.pid = pid;
	process.tid = tid;

	/* Unlike /proc/PID/task/TID, this unlisted folder has map_files. */
	AUTO_FREE char *name = text_format("%d", tid);
	process.dir_fd = open_at(proc_fd, name, O_RDONLY | O_DIRECTORY, 0);
	if (process.dir_fd < 0)
		return process.dir_fd;

	ssize_t n = read_text_at(process.dir_fd, "status", MAX_STATUS_BYTES, &process.status);
	if (n < 0)
		return n;
	if (text_field_number(process.status, "Tgid:") != (uint64_t)pid)
		return -ESRCH;
	process.auxv_bytes = read_text_at(process.dir_fd, "auxv", 4 * KIB, &process.auxv);
	*ret = TAKE(process, PROCESS_NONE);
	return 0;
}

int process_open_parent(struct process *ret, const struct process *process)
{
	uint64_t pid = text_field_number(process->status, "PPid:");
	if (pid == 0 || pid > INT_MAX)
		return -ESRCH;
	AUTO_CLOSE int proc_fd = open_at(AT_FDCWD, "/proc", O_PATH | O_DIRECTORY, 0);
	return process_open(ret, proc_fd, pid, pid);
}

int process_open_memory(struct process *process)
{
	if (process->mem_fd < 0)
		process->mem_fd = open_at(process->dir_fd, "mem", O_RDONLY, 0);
	process->pagemap_fd = open_at(process->dir_fd, "pagemap", O_RDONLY, 0);
	if (process->mem_fd < 0 || process->pagemap_fd < 0)
		return MIN(process->mem_fd, process->pagemap_fd);
	process->scan_filter = pagemap_scan_filter(process->pagemap_fd);
	/* Protection keys matter only where the core has to equal the kernel's. */
	if (!process->is_living)
		process->keys = key_scan_start(process->dir_fd);
	return process_load_maps(process);
}

int process_load_maps(struct process *process)
{
	if (process->maps.count > 0)
		return 0;
	int r = maps_load(&process->maps, process->dir_fd);
	if (r < 0)
		maps_free(&process->maps);
	return r;
}

void process_close(struct process *process)
{
	fd_close(&process->dir_fd);
	fd_close(&process->mem_fd);
	fd_close(&process->pagemap_fd);
	free(process->status);
	free(process->auxv);
	maps_free(&process->maps);
	key_scan_free(&process->keys);
	FOREACH_N(copy, process->copies, process->copy_count)
		free(copy->bytes);
	free(process->copies);
	*process = PROCESS_NONE;
}

bool status_has_signal(const char *status, const char *key, int number)
{
	return strtoull(text_field(status, key) ?: "", NULL, 16) >> (number - 1) & 1;
}

static bool status_shows_hold(const struct process *process, const char *status)
{
	if (process->is_living)
		return text_field(status, "VmSize:") && !status_has_signal(status, "ShdPnd:", SIGKILL);
	return text_field_number(status, "CoreDumping:") == 1;
}

bool process_is_dumping(const struct process *process, int pidfd)
{
	/* The folder was opened first. If the pidfd's process still lives, its PID was not reused before. */
	if (pidfd >= 0 && syscall(SYS_pidfd_send_signal, pidfd, 0, NULL, 0) < 0 && errno == ESRCH)
		return false;
	return status_shows_hold(process, process->status);
}

int process_check_dumping(const struct process *process)
{
	AUTO_FREE char *status = NULL;
	ssize_t n = read_text_at(process->dir_fd, "status", MAX_STATUS_BYTES, &status);
	if (n < 0 && n != -ENOENT)
		return n;
	if (!status_shows_hold(process, status ?: ""))
		return -ESRCH;
	return 0;
}

uint64_t status_innermost_id(const char *status, const char *key)
{
	const char *ids = text_field(status, key);
	if (!ids)
		return UNKNOWN;
	const char *tab = memrchr(ids, '\t', strcspn(ids, "\n"));
	return strtoull(tab ?: ids, NULL, 10);
}

bool process_has_identity(const struct process *process, const void *auxv, size_t auxv_bytes, uint64_t inner_tid)
{
	if (auxv_bytes == 0 || process->auxv_bytes < (ssize_t)auxv_bytes ||
	    memcmp(process->auxv, auxv, auxv_bytes) != 0 ||
	    !is_zero(process->auxv + auxv_bytes, process->auxv_bytes - auxv_bytes))
		return false;

	/* Forked siblings share their vector. A pattern without %I names the main thread, whichever crashed. */
	uint64_t own_tid = status_innermost_id(process->status, "NSpid:");
	return own_tid == inner_tid || own_tid == UNKNOWN ||
	       (process->tid == process->pid && text_field_number(process->status, "Threads:") > 1);
}

bool process_exists(const struct process *process)
{
	return faccessat(process->dir_fd, "stat", F_OK, 0) == 0;
}

void process_wait_for_exit(const struct process *process, uint64_t deadline_usec)
{
	AUTO_CLOSE int pidfd = syscall(SYS_pidfd_open, process->pid, 0);
	if (pidfd >= 0 && process_exists(process))
		fd_wait(pidfd, POLLIN, deadline_usec);
}

size_t process_word_bytes(const struct process *process)
{
	/* Every type is a small number, so a first word with more than 32 bits is a 32-bit process's first pair. */
	uint64_t first = 0;
	if (process->auxv_bytes >= (ssize_t)sizeof(first))
		memcpy(&first, process->auxv, sizeof(first));
	if (first > UINT32_MAX)
		return sizeof(uint32_t);
	return sizeof(uint64_t);
}

uint64_t auxv_find(const void *auxv, size_t auxv_bytes, size_t word_bytes, uint64_t type)
{
	for (size_t at = 0; at + 2 * word_bytes <= auxv_bytes; at += 2 * word_bytes) {
		uint64_t found = 0, value = 0; /* little-endian */
		memcpy(&found, (const char *)auxv + at, word_bytes);
		memcpy(&value, (const char *)auxv + at + word_bytes, word_bytes);
		if (found == type)
			return value;
	}
	return 0;
}

uint64_t process_auxv(const struct process *process, uint64_t type)
{
	return auxv_find(process->auxv, MAX(process->auxv_bytes, 0), process_word_bytes(process), type);
}

uint64_t process_status_bytes(const struct process *process, const char *key)
{
	return known_or(text_field_number(process->status, key), 0) * KIB;
}

/* 0 if it cannot be read. */
static uint64_t read_stat_file(int process_fd, const char *path, int number)
{
	AUTO_FREE char *field = read_stat_from(process_fd, path, number);
	return strtoull(field, NULL, 10);
}

static uint64_t read_thread_field(int process_fd, pid_t tid, int number)
{
	AUTO_FREE char *path = text_format("task/%d/stat", tid);
	return read_stat_file(process_fd, path, number);
}

static uint64_t read_stat_field(const struct process *process, int number)
{
	return read_thread_field(process->dir_fd, process->pid, number);
}

pid_t process_find_dumping_thread(int proc_fd, pid_t pid)
{
	AUTO_FREE char *folder = text_format("%d", pid);
	AUTO_CLOSE int process_fd = open_at(proc_fd, folder, O_PATH | O_DIRECTORY, 0);
	AUTO_DIR DIR *tasks = dir_open(process_fd, "task");
	for (const char *name; (name = dir_next(tasks));) {
		pid_t tid = strtol(name, NULL, 10);
		if (read_thread_field(process_fd, tid, STAT_FLAGS) & FLAG_DUMPS_CORE)
			return tid;
	}
	return -ESRCH;
}

char process_thread_state(const struct process *process, pid_t tid)
{
	AUTO_FREE char *path = text_format("task/%d/stat", tid),
		       *state = read_stat_from(process->dir_fd, path, STAT_STATE);
	return *state ?: 'X';
}

uint64_t process_fatal_signal(const struct process *process)
{
	/* Only the file of the whole process has the code that its threads will exit with. */
	return WTERMSIG(read_stat_file(process->dir_fd, "stat", STAT_EXIT_CODE)) ?: UNKNOWN;
}

bool process_has_terminal(const struct process *process)
{
	return read_stat_field(process, STAT_TERMINAL) != 0;
}

bool process_is_fork(const struct process *process)
{
	return read_stat_field(process, STAT_FLAGS) & FLAG_FORKED;
}

void process_read_arguments(const struct process *process, struct text_list *ret)
{
	AUTO_FREE char *bytes = NULL;
	ssize_t length = read_text_at(process->dir_fd, "cmdline", MAX_ARGUMENT_BYTES, &bytes);
	for (ssize_t at = 0; at < length && bytes[at]; at += strlen(bytes + at) + 1)
		text_list_add(ret, "%s", bytes + at);
}

uint64_t process_start_usec(const struct process *process)
{
	uint64_t ticks = read_stat_field(process, STAT_START_TICKS);
	if (ticks == 0)
		return 0;
	uint64_t since_boot_usec = ticks * SEC / sysconf(_SC_CLK_TCK);
	return sub_or_zero(clock_realtime() + since_boot_usec, clock_read(CLOCK_BOOTTIME));
}

int process_read_core_limits(const struct process *process, struct core_limits *ret)
{
	AUTO_FREE char *text = NULL;
	ssize_t n = read_text_at(process->dir_fd, "limits", 16 * KIB, &text);
	if (n < 0)
		return n;

	char soft[32], hard[32];
	if (sscanf(text_field(text, "Max core file size") ?: "", "%31s %31s", soft, hard) != 2)
		return -EBADMSG;
	*ret = (struct core_limits){ .soft_bytes = UNLIMITED, .hard_bytes = UNLIMITED };
	text_to_number(soft, &ret->soft_bytes);
	text_to_number(hard, &ret->hard_bytes);
	return 0;
}

static char *read_cmdline(const struct process *process)
{
	char *text = NULL;
	ssize_t length = read_text_at(process->dir_fd, "cmdline", MAX_CMDLINE_BYTES, &text);
	while (length > 0 && (text[length - 1] == '\0' || text[length - 1] == ' '))
		text[--length] = '\0';
	for (ssize_t i = 0; i < length; i++)
		if (text[i] == '\0')
			text[i] = ' ';
	return text;
}

void process_read_names(const struct process *process, struct process_names *ret)
{
	AUTO_FREE char *main_comm = text_format("task/%d/comm", process->pid);
	*ret = (struct process_names){
		.comm = read_line_at(process->dir_fd, main_comm),
		.exe = path_strip_deleted(read_link_at(process->dir_fd, "exe")),
		.cwd = read_link_at(process->dir_fd, "cwd"),
		.cmdline = read_cmdline(process),
		.inner_pid = status_innermost_id(process->status, "NStgid:"),
	};
	if (process->tid != process->pid)
		ret->thread = read_line_at(process->dir_fd, "comm");
	if (ret->inner_pid == (uint64_t)process->pid)
		ret->inner_pid = UNKNOWN;
}

void process_read_cgroup(const struct process *process, struct cgroup_names *ret)
{
	AUTO_FREE char *text = NULL;
	read_text_at(process->dir_fd, "cgroup", 64 * KIB, &text);
	cgroup_parse(text ?: "", CGROUP_ROOT, ret);
}

uint64_t process_private_bytes(const struct process *process)
{
	return process_status_bytes(process, "RssAnon:") + process_status_bytes(process, "VmSwap:");
}
