/*
 * with-cores COMMAND...: runs the command, and leaves "core.PID" in the folder of each of its processes that crashes,
 * whatever this machine's core_pattern is. The cores are made as "corecatch run" makes them.
 *
 * with-cores --exec PROGRAM NAME ARGUMENT...: only executes the program under that name.
 */
#include <err.h>
#include <sys/resource.h>

#include "base/io.h"
#include "base/text.h"
#include "cli/watch/watcher.h"

/* The process is held until this returns, so its core is whole by the time that anyone sees it end. */
static void write_core(const struct answers *answers, const struct living *living, int socket_fd, size_t number)
{
	static char buffer[MIB];

	(void)answers;
	(void)number;
	AUTO_FREE char *path = text_format("cwd/core.%d", living->process.pid);
	AUTO_CLOSE int fd = open_at(living->process.dir_fd, path, O_WRONLY | O_CREAT | O_EXCL, 0600);
	uint64_t offset = 0;
	for (ssize_t length; (length = read(socket_fd, buffer, sizeof(buffer))) > 0; offset += length)
		if (pwrite_sparse(fd, buffer, length, offset) < 0)
			err(1, "%s", path);
	if (file_resize(fd, offset) < 0)
		err(1, "%s", path);
}

int main(int argc, char **argv)
{
	if (argc > 3 && streq(argv[1], "--exec")) {
		execvp(argv[2], argv + 3);
		err(127, "%s", argv[2]);
	}
	if (argc < 2)
		errx(2, "no command");

	/* With this limit the kernel writes no file, and starts no handler of the machine's. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){ .rlim_cur = 1, .rlim_max = 1 });
	return watch_command(&(struct command){ .passed_on = argv + 1, .timeout_usec = UNLIMITED }, write_core);
}
