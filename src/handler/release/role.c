/* Tells a service from a command by its parents. A process can misname itself, and harms only its own caller so. */
#include "handler/release/role.h"

#include <sys/sysmacros.h>

#include "base/io.h"
#include "process/identity.h"

#define MAX_PARENTS 6

static bool is_among(const char *name, const char *const *list)
{
	for (; *list; list++)
		if (streq(name, *list))
			return true;
	return false;
}

static char *read_exe_name(const struct process *process)
{
	AUTO_FREE char *path = path_strip_deleted(read_link_at(process->dir_fd, "exe"));
	return text_copy(path_basename(path ?: ""));
}

/* A shell that runs a script has the script's name, so its executable tells. BusyBox is many programs in one. */
static bool is_shell(const struct process *process)
{
	static const char *const shells[] = { "sh", "bash", "dash", "ash", "zsh", "ksh", "ksh93", "mksh", NULL };

	AUTO_FREE char *exe = read_exe_name(process), *comm = read_line_at(process->dir_fd, "comm");
	if (streq(exe, "busybox"))
		return !is_among(comm, (const char *const[]){ "init", "runsv", "su", "time", "flock", NULL });
	return is_among(exe, shells);
}

/* The kernel keeps 15 bytes of a name. An orphan has the first process as its parent, and nobody waits for it. */
static bool is_supervisor(const struct process *process)
{
	static const char *const names[] = {
		"systemd",     "init",    "tini",         "tini-static", "docker-init",     "dumb-init",
		"catatonit",   "conmon",  "runsv",        "supervise",   "containerd-shim", "supervise-daemo",
		"supervisord", "circusd", "s6-supervise", "dinit",       "daemon",          "procd",
		NULL,
	};

	AUTO_FREE char *comm = read_line_at(process->dir_fd, "comm");
	return process->pid == 1 || is_among(comm, names) || text_after(comm ?: "", "PM2 ");
}

/* These run one program, and end when it does. */
static bool only_passes_on(const struct process *process)
{
	static const char *const names[] = { "su",     "runuser", "sudo",    "timeout", "flock",
		                             "setsid", "time",    "unshare", NULL };

	AUTO_FREE char *comm = read_line_at(process->dir_fd, "comm");
	return is_among(comm, names);
}

/* An interpreter that starts another script has the same executable, and is no master of it. */
static bool is_worker_of(const struct process *process, const struct process *parent, struct reader *reader)
{
	struct statx ours, theirs;
	if (statx(process->dir_fd, "exe", AT_STATX_DONT_SYNC, STATX_INO, &ours) < 0 ||
	    statx(parent->dir_fd, "exe", AT_STATX_DONT_SYNC, STATX_INO, &theirs) < 0 ||
	    ours.stx_ino != theirs.stx_ino || ours.stx_dev_major != theirs.stx_dev_major ||
	    ours.stx_dev_minor != theirs.stx_dev_minor)
		return false;
	if (process_is_fork(process))
		return true;

	AUTO_FREE char *program = program_of_process(process, reader), *parents = program_of_process(parent, reader);
	return program && streq(program, parents);
}

/* bash keeps its script open as descriptor 255, and the smaller shells as 10. */
static int open_script(const struct process *shell)
{
	static const char *const links[] = { "fd/255", "fd/10" };

	AUTO(mounts_close) struct mounts mounts;
	mounts_open(&mounts, file_open(shell->dir_fd, "mountinfo"));
	FOREACH(link, links) {
		struct statx file;
		if (statx(shell->dir_fd, *link, AT_STATX_DONT_SYNC, 0, &file) < 0)
			continue;
		if (mounts_find(&mounts, makedev(file.stx_dev_major, file.stx_dev_minor)) == FILESYSTEM_REMOTE)
			return -EREMOTE;
		return open_plain_file(shell->dir_fd, *link);
	}
	return -ENOENT;
}

static bool is_last_step_of(const struct process *process, const struct process *shell, struct reader *reader)
{
	/* Each name by which the script may have run the process, and then the shell's arguments. */
	AUTO(text_list_free) struct text_list arguments = { 0 }, texts = { 0 };
	AUTO_FREE char *exe = read_exe_name(process), *program = program_of_process(process, reader);
	process_read_arguments(process, &arguments);
	text_list_add(&texts, "%s", exe);
	if (program)
		text_list_add(&texts, "%s", path_basename(program));
	if (arguments.count > 0)
		text_list_add(&texts, "%s", path_basename(arguments.items[0]));
	struct request request = { .job = ASK_SCRIPT_ENDS_WITH, .numbers = { texts.count }, .texts = &texts };
	process_read_arguments(shell, &texts);

	AUTO_CLOSE int script_fd = open_script(shell);
	if (script_fd >= 0)
		request.file = &script_fd;
	return reader_says_yes(reader, &request);
}

static enum hold_reason check_parents(const struct process *process, unsigned parents_left, struct reader *reader)
{
	bool leads_container = status_innermost_id(process->status, "NStgid:") == 1;
	if (leads_container)
		return HOLD_NONE;

	AUTO(process_close) struct process parent = PROCESS_NONE;
	if (parents_left == 0 || process_open_parent(&parent, process) < 0)
		return HOLD_COMMAND;

	if (is_shell(&parent)) {
		enum hold_reason reason = check_parents(&parent, parents_left - 1, reader);
		if (reason == HOLD_NONE && !is_last_step_of(process, &parent, reader))
			return HOLD_WRAPPER;
		return reason;
	}
	if (only_passes_on(&parent))
		return check_parents(&parent, parents_left - 1, reader);
	if (is_supervisor(&parent) || is_worker_of(process, &parent, reader))
		return HOLD_NONE;
	return HOLD_COMMAND;
}

enum hold_reason role_check(const struct process *process, struct reader *reader)
{
	if (process_has_terminal(process))
		return HOLD_TERMINAL;
	return check_parents(process, MAX_PARENTS, reader);
}

/* 0 if it has none. */
static pid_t find_largest_child(const struct process *process, int proc_fd)
{
	AUTO_FREE char *path = text_format("task/%d/children", process->pid),
		       *pids = read_line_at(process->dir_fd, path);
	pid_t largest = 0;
	uint64_t largest_bytes = 0;
	for (char *rest = pids, *word; (word = strsep(&rest, " "));) {
		pid_t pid = strtol(word, NULL, 10);
		AUTO(process_close) struct process child = PROCESS_NONE;
		if (process_open(&child, proc_fd, pid, pid) >= 0 &&
		    process_status_bytes(&child, "VmRSS:") > largest_bytes) {
			largest = pid;
			largest_bytes = process_status_bytes(&child, "VmRSS:");
		}
	}
	return largest;
}

pid_t role_find_program(pid_t pid)
{
	AUTO_CLOSE int proc_fd = open_at(AT_FDCWD, "/proc", O_PATH | O_DIRECTORY, 0);
	for (unsigned depth = 0; depth < MAX_PARENTS; depth++) {
		AUTO(process_close) struct process process = PROCESS_NONE;
		if (process_open(&process, proc_fd, pid, pid) < 0 || !(is_shell(&process) || only_passes_on(&process)))
			break;
		pid = find_largest_child(&process, proc_fd) ?: pid;
	}
	return pid;
}
