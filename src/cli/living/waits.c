/* /proc shows each thread's system call with its arguments, and who else has what those name. */
#include "cli/living/waits.h"

#include <arpa/inet.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/map.h"
#include "base/units.h"

#define MAX_THREADS 4096
#define MAX_TABLE_BYTES (64 * MIB)
/* A thread counts as busy, or as stuck, only if it is so again after this time. */
#define SECOND_LOOK_USEC (5 * MSEC)
#define SEVERAL_HOLDERS UNKNOWN

/* Which processes have which pipe, socket or lock. It is read when it is first needed. */
struct open_files {
	bool is_read;
	struct map holders;
};

struct call {
	const struct process *process;
	struct open_files *files;
	struct activity *activity;
	char *name;
	uint64_t arguments[2];
};

static void add_holder(struct open_files *files, const char *key, uint64_t pid)
{
	struct map_entry *entry = map_add(&files->holders, key);
	if (entry->number != 0 && entry->number != pid)
		pid = SEVERAL_HOLDERS;
	entry->number = pid;
}

/* A key is a descriptor's link, behind "r" or "w" for an end of a pipe, or behind "lock". */
static void read_descriptors(struct open_files *files, const char *pid)
{
	AUTO_FREE char *folder = text_format("/proc/%s/fd", pid);
	AUTO_DIR DIR *fds = dir_open(AT_FDCWD, folder);
	for (const char *fd; (fd = dir_next(fds));) {
		AUTO_FREE char *link = read_link_at(dirfd(fds), fd), *path = text_format("%sinfo/%s", folder, fd),
			       *info = NULL;
		if (!link || read_text_at(AT_FDCWD, path, 4 * KIB, &info) < 0)
			continue;
		const char *use = "w";
		if (text_field(info, "lock:"))
			use = "lock";
		else if (text_after(link, "socket:"))
			use = "";
		else if ((strtoul(text_field(info, "flags:") ?: "", NULL, 8) & O_ACCMODE) == O_RDONLY)
			use = "r";
		AUTO_FREE char *key = text_format("%s %s", use, link);
		add_holder(files, key, strtoul(pid, NULL, 10));
	}
}

/* 0 for none. */
static uint64_t find_holder(struct open_files *files, const char *use, const char *link)
{
	AUTO_DIR DIR *processes = TAKE(files->is_read, true) ? NULL : dir_open(AT_FDCWD, "/proc");
	for (const char *pid; (pid = dir_next(processes));)
		if (text_to_number(pid, &(uint64_t){ 0 }))
			read_descriptors(files, pid);
	AUTO_FREE char *key = text_format("%s %s", use, link);
	return map_add(&files->holders, key)->number;
}

static char *name_process(uint64_t pid)
{
	AUTO_FREE char *path = text_format("/proc/%" PRIu64 "/comm", pid), *comm = read_line_at(AT_FDCWD, path);
	return text_format("%s (PID %" PRIu64 ")", comm ?: "a process", pid);
}

/* Says whether there is one other process that could end the wait, and then names it after the words. */
static bool await_process(const struct call *call, uint64_t pid, const char *words)
{
	if (pid == 0 || pid == SEVERAL_HOLDERS || pid == (uint64_t)call->process->pid)
		return false;
	AUTO_FREE char *name = name_process(pid);
	call->activity->holder_pid = pid;
	call->activity->awaited = text_format("%s %s", words, name);
	return true;
}

/* The table has each address as the words that lie in memory, and then the port. */
static char *format_address(const char *noted)
{
	uint32_t words[4] = { 0 };
	bool is_short = strcspn(noted, ":") == 8;
	char text[INET6_ADDRSTRLEN];
	sscanf(noted, "%8x%8x%8x%8x", &words[0], &words[1], &words[2], &words[3]);
	inet_ntop(is_short ? AF_INET : AF_INET6, words, text, sizeof(text));
	return text_format(is_short ? "%s:%lu" : "[%s]:%lu", text, strtoul(strchrnul(noted, ':') + 1, NULL, 16));
}

/* Gives the address at the other end, or NULL. ret_peer gets that end's inode, if it is on this machine. */
static char *find_tcp_peer(const struct process *process, const char *table_name, uint64_t inode, uint64_t *ret_peer)
{
	AUTO_FREE char *table = NULL;
	read_text_at(process->dir_fd, table_name, MAX_TABLE_BYTES, &table);
	AUTO(map_free) struct map inodes = { 0 };
	char local[48], remote[48], reverse[100] = "";
	AUTO_FREE char *address = NULL;
	for (char *rest = table, *line; (line = strsep(&rest, "\n"));) {
		uint64_t its_inode;
		if (sscanf(line, "%*s %47s %47s %*s %*s %*s %*s %*s %*s %" SCNu64, local, remote, &its_inode) != 3)
			continue;
		AUTO_FREE char *ends = text_format("%s %s", local, remote);
		map_add(&inodes, ends)->number = its_inode;
		if (its_inode == inode && !address) {
			snprintf(reverse, sizeof(reverse), "%s %s", remote, local);
			address = format_address(remote);
		}
	}
	*ret_peer = map_add(&inodes, reverse)->number;
	return TAKE(address, NULL);
}

/* 0 if it is not known, as in another network namespace. */
static uint64_t find_unix_peer(uint64_t inode)
{
	struct {
		struct nlmsghdr header;
		struct unix_diag_req body;
	} request = {
		.header = { .nlmsg_len = sizeof(request),
		            .nlmsg_type = SOCK_DIAG_BY_FAMILY,
		            .nlmsg_flags = NLM_F_REQUEST },
		.body = { .sdiag_family = AF_UNIX,
		          .udiag_ino = inode,
		          .udiag_show = UDIAG_SHOW_PEER,
		          .udiag_cookie = { ~0U, ~0U } },
	};
	struct {
		struct nlmsghdr header;
		struct unix_diag_msg body;
		struct rtattr attribute;
		uint32_t peer;
	} reply = { 0 };
	AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	if (send(fd, &request, sizeof(request), 0) < 0 || recv(fd, &reply, sizeof(reply), MSG_DONTWAIT) < 0 ||
	    reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || reply.attribute.rta_type != UNIX_DIAG_PEER)
		return 0;
	return reply.peer;
}

static void describe_socket(const struct call *call, const char *verb, uint64_t inode)
{
	uint64_t peer = 0;
	AUTO_FREE char *address = find_tcp_peer(call->process, "net/tcp", inode, &peer)
	                                  ?: find_tcp_peer(call->process, "net/tcp6", inode, &peer);
	if (!address)
		peer = find_unix_peer(inode);
	AUTO_FREE char *socket_text = text_copy("a socket"), *link = text_format("socket:[%" PRIu64 "]", peer);
	if (address)
		text_append(&socket_text, " to %s", address);
	text_set(&call->activity->doing, "%s %s", verb, socket_text);
	text_append(&socket_text, ", whose other end is with");
	if (peer != 0)
		await_process(call, find_holder(call->files, "", link), socket_text);
}

static char *read_descriptor_link(const struct call *call)
{
	AUTO_FREE char *path = text_format("fd/%d", (int)call->arguments[0]);
	return read_link_at(call->process->dir_fd, path) ?: text_copy("a descriptor");
}

static void describe_transfer(const struct call *call, bool reads)
{
	const char *verb = reads ? "reading from" : "writing to";
	AUTO_FREE char *link = read_descriptor_link(call), *path = text_format("fd/%d", (int)call->arguments[0]);
	struct statx file = { 0 };
	statx(call->process->dir_fd, path, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &file);
	const char *name = text_after(link, "pipe:") ? "a pipe" : link;
	AUTO_FREE char *words = text_format("%s %s, whose other end is with", reads ? "input from" : "room in", name);
	text_set(&call->activity->doing, "%s %s", verb, name);
	if (S_ISSOCK(file.stx_mode))
		describe_socket(call, verb, file.stx_ino);
	else if (S_ISFIFO(file.stx_mode))
		await_process(call, find_holder(call->files, reads ? "w" : "r", link), words);
}

/* In /proc/locks, those who wait follow the holder under its number. It may have left its lock to a child, and gone. */
static uint64_t find_lock_holder(const struct call *call, const char *link)
{
	AUTO_FREE char *locks = NULL;
	read_text_at(AT_FDCWD, "/proc/locks", MAX_TABLE_BYTES, &locks);
	int holder = 0, waiter;
	for (char *rest = locks, *line; (line = strsep(&rest, "\n"));) {
		if (!strstr(line, "->"))
			sscanf(line, "%*s %*s %*s %*s %d", &holder);
		else if (sscanf(strstr(line, "->"), "-> %*s %*s %*s %d", &waiter) == 1 &&
		         waiter == call->process->pid && holder > 0 && (kill(holder, 0) == 0 || errno == EPERM))
			return holder;
	}
	return find_holder(call->files, "lock", link);
}

static void describe_lock(const struct call *call)
{
	AUTO_FREE char *link = read_descriptor_link(call),
		       *words = text_format("the lock on %s, which is held by", link);
	call->activity->is_for_lock = true;
	if (!await_process(call, find_lock_holder(call, link), words))
		call->activity->awaited = text_format("the lock on %s", link);
}

static void describe_children(const struct call *call, const char *tid)
{
	AUTO_FREE char *path = text_format("task/%s/children", tid),
		       *children = read_line_at(call->process->dir_fd, path);
	uint64_t wanted = (pid_t)call->arguments[streq(call->name, "waitid")], last = 0;
	size_t count = 0;
	for (char *rest = children, *word; (word = strsep(&rest, " ")) && last != wanted && *word; count++)
		last = strtoul(word, NULL, 10);
	if (count == 1 || (count > 1 && last == wanted))
		await_process(call, last, "its child");
	else if (count > 1)
		text_set(&call->activity->doing, "waiting for one of its %zu children", count);
}

static bool is_among(const char *name, const char *list)
{
	return words_have(list, name, strlen(name));
}

static void describe_call(struct call call, const char *tid)
{
	AUTO_FREE char *path = text_format("task/%s/syscall", tid), *line = read_line_at(call.process->dir_fd, path);
	int number;
	if (sscanf(line ?: "", "%d %" SCNx64 " %" SCNx64, &number, &call.arguments[0], &call.arguments[1]) != 3 ||
	    process_word_bytes(call.process) != sizeof(uint64_t))
		return;
	AUTO_FREE char *name = call.name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number) ?: text_copy("");
	bool waits_for_lock = call.arguments[1] == F_SETLKW || call.arguments[1] == F_OFD_SETLKW;
	if (is_among(name, "read readv recvfrom recvmsg"))
		describe_transfer(&call, true);
	else if (is_among(name, "write writev sendto sendmsg sendfile"))
		describe_transfer(&call, false);
	else if (streq(name, "flock") || (streq(name, "fcntl") && waits_for_lock))
		describe_lock(&call);
	else if (is_among(name, "wait4 waitid"))
		describe_children(&call, tid);
}

static bool is_frozen(const struct process *process)
{
	AUTO_FREE char *groups = NULL, *events = NULL;
	read_text_at(process->dir_fd, "cgroup", MIB, &groups);
	const char *unified = text_field(groups, "0::") ?: "",
		   *older = text_after(strstr(groups ?: "", ":freezer:") ?: "", ":freezer:");
	AUTO_FREE char *path = text_format(CGROUP_ROOT "%.*s/cgroup.events", (int)strcspn(unified, "\n"), unified);
	if (older)
		text_set(&path, CGROUP_ROOT "/freezer%.*s/freezer.state", (int)strcspn(older, "\n"), older);
	read_text_at(AT_FDCWD, path, KIB, &events);
	return text_field_number(events, "frozen") == 1 || text_after(events ?: "", "FROZEN");
}

static enum thread_state read_state(const struct process *process, const char *tid)
{
	char letter = process_thread_state(process, strtol(tid, NULL, 10));
	/* Under "run", a thread may be waiting for us. ptrace does not answer for one that a signal has stopped. */
	if (letter == 't' && ptrace(PTRACE_GETEVENTMSG, strtol(tid, NULL, 10), NULL, &(unsigned long){ 0 }) >= 0)
		return THREAD_WAITING;
	if (letter == 'T' || letter == 't')
		return THREAD_STOPPED;
	if (letter == 'D')
		return THREAD_STUCK;
	if (letter == 'R')
		return THREAD_RUNNING;
	return THREAD_WAITING;
}

static void read_threads(const struct process *process, struct open_files *files, struct record *record)
{
	AUTO(text_list_free) struct text_list tids = { 0 };
	AUTO_DIR DIR *tasks = dir_open(process->dir_fd, "task");
	bool looks_again = false, frozen = is_frozen(process);
	for (const char *tid; (tid = dir_next(tasks)) && tids.count < MAX_THREADS;) {
		AUTO_FREE char *path = text_format("task/%s/status", tid), *status = NULL;
		read_text_at(process->dir_fd, path, MIB, &status);
		struct activity *activity = record_add_activity(
			record, known_or(status_innermost_id(status, "NSpid:"), strtoul(tid, NULL, 10)));
		text_list_add(&tids, "%s", tid);
		activity->state = read_state(process, tid);
		looks_again |= activity->state != THREAD_WAITING;
		describe_call((struct call){ .process = process, .files = files, .activity = activity }, tid);
	}

	if (looks_again)
		clock_sleep(SECOND_LOOK_USEC);
	for (size_t i = 0; i < tids.count; i++) {
		struct activity *activity = &record->activities.items[i];
		if (activity->state != THREAD_WAITING && activity->state != read_state(process, tids.items[i]))
			activity->state = THREAD_WAITING;
		if (frozen)
			activity->state = THREAD_FROZEN;
	}
}

struct snapshots waits_read(const pid_t *pids, size_t count)
{
	struct snapshots snapshots = { 0 };
	struct open_files files = { 0 };
	AUTO_CLOSE int proc_fd = open_at(AT_FDCWD, "/proc", O_PATH | O_DIRECTORY, 0);
	FOREACH_N(pid, pids, count) {
		struct record *record = *APPEND(snapshots.items, snapshots.count) = record_new(0);
		record->pid = *pid;
		AUTO(process_close) struct process process = PROCESS_NONE;
		if (process_open(&process, proc_fd, *pid, *pid) >= 0)
			read_threads(&process, &files, record);
	}
	map_free(&files.holders);
	return snapshots;
}

void snapshots_free(struct snapshots *snapshots)
{
	for (size_t i = 0; i < snapshots->count; i++)
		record_free(&snapshots->items[i]);
	free(snapshots->items);
}
