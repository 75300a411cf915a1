/* All of this is done by a child that has become the JVM's user. The reply is read by the tracer. */
#include "cli/living/jvm.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/io.h"
#include "process/as_user.h"
#include "process/last_words.h"

#define PATIENCE_USEC (5 * SEC)
#define REQUEST "1\0threaddump\0-l\0\0"
#define CAPABILITIES "sun.rt.jvmCapabilities"

struct asking {
	const struct process *process;
	uint64_t inner_pid;
	char *counters_path; /* of its hsperfdata file, or NULL */
	bool may_be_told_to_refuse;
};

/* The first digit of one of its counters says so. Without counters, its options have to tell. */
static bool allows_attaching(const struct errand *errand)
{
	const struct asking *asking = errand->context;
	AUTO_CLOSE int path_fd = open_below(errand->fds[0], asking->counters_path ?: ""),
		       fd = reopen(path_fd, O_RDONLY);
	AUTO_FREE char *bytes = NULL;
	ssize_t length = read_text(fd, MIB, &bytes);
	const char *found = length > 0 ? memmem(bytes, length, CAPABILITIES, sizeof(CAPABILITIES)) : NULL;
	if (!found)
		return !asking->may_be_told_to_refuse;
	for (found += strlen(CAPABILITIES); found < bytes + length && !*found;)
		found++;
	return *found == '1';
}

static int connect_to_socket(uint64_t inner_pid)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	snprintf(address.sun_path, sizeof(address.sun_path), ".java_pid%" PRIu64, inner_pid);
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return last_error();
	return TAKE(fd, -1);
}

/* If the JVM is late, the file stays. Without it, the signal would have the threads printed. */
static int have_socket_opened(const struct asking *asking)
{
	AUTO_FREE char *name = text_format(".attach_pid%" PRIu64, asking->inner_pid);
	AUTO_CLOSE int file_fd = open_regular(AT_FDCWD, name, O_RDONLY | O_CREAT);
	struct stat file;
	if (fstat(file_fd, &file) < 0 || file.st_uid != geteuid() || kill(asking->process->pid, SIGQUIT) < 0)
		return -EPERM;
	int fd;
	while ((fd = connect_to_socket(asking->inner_pid)) < 0)
		clock_sleep(5 * MSEC);
	unlink(name);
	return fd;
}

static void ask(const struct errand *errand)
{
	const struct asking *asking = errand->context;
	AUTO_CLOSE int tmp_fd = open_below(errand->fds[0], "/tmp");
	if (fchdir(tmp_fd) < 0)
		return;
	AUTO_CLOSE int fd = connect_to_socket(asking->inner_pid);
	if (fd < 0 && (!status_has_signal(asking->process->status, "SigCgt:", SIGQUIT) || !allows_attaching(errand))) {
		errand_give("it allows no attaching; start it without -XX:+DisableAttachMechanism", -1);
		return;
	}
	if (fd < 0)
		fd = have_socket_opened(asking);

	AUTO_FREE char *reply = NULL;
	if (fd < 0)
		errand_give("it cannot be asked without a /tmp that its user may write to", -1);
	else if (write_all(fd, REQUEST, sizeof(REQUEST)) >= 0 && read_text(fd, ERROR_REPORT_MAX_BYTES, &reply) >= 0)
		errand_give(reply, -1);
}

/* Options may also come from files, which are not read. */
static bool may_be_told_to_refuse(const struct process *process, const char *name)
{
	static const char *const marks[] = { "DisableAttachMechanism", "-XX:Flags=", "VMOptionsFile=" };

	AUTO_FREE char *bytes = NULL;
	ssize_t length = read_text_at(process->dir_fd, name, MIB, &bytes);
	FOREACH(mark, marks)
		if (length < 0 || memmem(bytes, length, *mark, strlen(*mark)))
			return true;
	return memmem(bytes, length, "\0@", 2);
}

char *jvm_ask_for_threads(const struct process *process, bool can_run)
{
	AUTO_FREE char *maps = NULL;
	if (read_text_at(process->dir_fd, "maps", 64 * MIB, &maps) < 0 || !strstr(maps, "/libjvm.so"))
		return NULL;
	const char *counters = strstr(maps, " /tmp/hsperfdata_");
	AUTO_FREE char *counters_path = counters ? must(strndup(counters + 1, strcspn(counters + 1, "\n"))) : NULL;
	struct asking asking = {
		.process = process,
		.inner_pid = known_or(status_innermost_id(process->status, "NStgid:"), process->pid),
		.counters_path = counters_path,
		.may_be_told_to_refuse =
			may_be_told_to_refuse(process, "cmdline") || may_be_told_to_refuse(process, "environ"),
	};

	AUTO_CLOSE int root_fd = open_at(process->dir_fd, "root", O_PATH, 0);
	struct errand errand = {
		.rights = { text_field_number(process->status, "Uid:"), text_field_number(process->status, "Gid:") },
		.fds = { root_fd, -1 },
		.work = ask,
		.context = &asking,
		.patience_usec = PATIENCE_USEC,
	};
	AUTO_FREE char *reply = can_run ? errand_run_for_text(errand) : NULL;
	return text_format(THREAD_DUMP_TITLE ", pid=%" PRIu64 "\n%s", asking.inner_pid,
	                   reply ?: "it has not answered; ask again once it runs");
}
