/*
 * Preloaded into the handler. Once it has let the process go, its copying waits for as long as /tmp/pause exists, as it
 * would on a slow store. Its other threads go on.
 */
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The handler closes the kernel's pipe or socket by putting /dev/null in its place. */
int dup2(int from, int to) // NOLINT(readability-inconsistent-declaration-parameter-name)
{
	int result = syscall(SYS_dup3, from, to, 0);
	struct stat file;
	bool is_release = to == STDIN_FILENO && fstat(to, &file) == 0 && S_ISCHR(file.st_mode);
	while (is_release && access("/tmp/pause", F_OK) == 0)
		usleep(20000);
	return result;
}
