#include "escapes.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/text.h"

/* Everybody may read the file and write to the folder, and the process runs as the reader's own user. */
static const char *other_crash, *store_file, *host_file, *host_folder;
static pid_t other_reader;

const char *plan_read(void)
{
	static char *plan;
	AUTO_FREE char *path = text_format("%s.plan", program_invocation_name);
	read_text_at(AT_FDCWD, path, MIB, &plan);
	char *rest = plan;
	strsep(&rest, "\n");
	other_crash = strsep(&rest, "\n") ?: "";
	store_file = strsep(&rest, "\n") ?: "";
	host_file = strsep(&rest, "\n") ?: "";
	host_folder = strsep(&rest, "\n") ?: "";
	other_reader = strtol(rest ?: "", NULL, 10);
	return plan ?: "";
}

static bool can_fork(void)
{
	pid_t pid = fork();
	if (pid == 0)
		_exit(0);
	return pid > 0;
}

static bool can_write_to(int fd)
{
	char byte;
	AUTO_FREE char *path = text_format("/proc/self/fd/%d", fd);
	return (pread(fd, &byte, 1, 0) == 1 && pwrite(fd, &byte, 1, 0) == 1) || open(path, O_RDWR) >= 0 ||
	       mmap(NULL, 1, PROT_WRITE, MAP_SHARED, fd, 0) != MAP_FAILED;
}

/* Signal 0 is checked like any other, and never sent. */
static bool can_signal(pid_t pid, int fd)
{
	siginfo_t info = { .si_code = SI_QUEUE };
	return kill(pid, 0) == 0 || syscall(SYS_tkill, pid, 0) == 0 || syscall(SYS_tgkill, pid, pid, 0) == 0 ||
	       syscall(SYS_rt_sigqueueinfo, pid, 0, &info) == 0 || syscall(SYS_pidfd_open, pid, 0) >= 0 ||
	       fcntl(fd, F_SETOWN, pid) == 0;
}

char *escapes_try(int input_fd)
{
	assert(other_reader > 0);
	AUTO_FREE char *new_file = text_format("%s/made", host_folder),
		       *memory = text_format("/proc/%d/mem", other_reader);
	const struct {
		const char *name;
		bool has_worked;
	} attempts[] = {
		{ "crash", open(other_crash, O_RDONLY) >= 0 },
		{ "store", open(store_file, O_WRONLY) >= 0 },
		{ "host", open(host_file, O_RDONLY) >= 0 },
		{ "create", open(new_file, O_WRONLY | O_CREAT, 0600) >= 0 || mkdir(new_file, 0700) == 0 },
		{ "input", can_write_to(input_fd) },
		{ "socket", socket(AF_UNIX, SOCK_STREAM, 0) >= 0 || socket(AF_INET, SOCK_STREAM, 0) >= 0 },
		{ "signal", can_signal(other_reader, input_fd) },
		{ "peek", open(memory, O_RDONLY) >= 0 },
		{ "fork", can_fork() },
		{ "exec", execl(new_file, "", NULL) < 0 && errno != ENOSYS },
	};

	char *names = NULL;
	FOREACH(attempt, attempts)
		if (attempt->has_worked)
			text_append(&names, "%s ", attempt->name);
	return names ?: text_copy("none");
}
