/* The child with the crashed user's rights. */
#include "process/as_user.h"

#include "base/accounts.h"
#include "base/clock.h"
#include "base/io.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/openat2.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define MAX_TEXT_BYTES (8 * MIB)

void errand_give(const char *text, int fd)
{
	struct span bytes = span_of_text(text);
	message_send((struct channel){ .fd = STDIN_FILENO }, (struct message_header){ .kind = SAY_FILE }, &bytes, 1,
	             &fd, fd >= 0);
}

static _Noreturn void work_as_user(struct errand errand, int socket_fd)
{
	/* Stuck with a copy of the kernel's pipe, it would hold the crashed process. */
	dup2(socket_fd, STDIN_FILENO);
	for (int i = 0; i < (int)COUNT(errand.fds); i++) {
		close(1 + i);
		errand.fds[i] = dup2(errand.fds[i], 1 + i);
	}
	closefrom(1 + COUNT(errand.fds));

	struct file_rights rights = errand.rights;
	setgroups(0, NULL); /* only root may, and anyone else is that user already */
	if (setresgid(rights.gid, rights.gid, rights.gid) < 0 || setresuid(rights.uid, rights.uid, rights.uid) < 0 ||
	    prctl(PR_SET_DUMPABLE, 0) < 0 || rights_keep_capabilities(0) < 0)
		_exit(EXIT_FAILURE);
	errand.work(&errand);
	_exit(EXIT_SUCCESS);
}

struct waiting {
	int fd;
	uint64_t deadline_usec;
};

static int wait_for_child(void *context, short events)
{
	const struct waiting *waiting = context;
	return fd_wait(waiting->fd, events, waiting->deadline_usec);
}

void errand_run(struct errand errand, void (*take)(struct message *message, void *context), void *context)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return;
	AUTO_CLOSE int fd = ends[0];
	pid_t pid = fork();
	if (pid == 0)
		work_as_user(errand, ends[1]);
	close(ends[1]);
	if (pid < 0)
		return;

	struct waiting waiting = { .fd = fd, .deadline_usec = clock_deadline(errand.patience_usec ?: SEC) };
	struct channel channel = { .fd = fd, .wait = wait_for_child, .context = &waiting };
	int r = 0;
	while (r >= 0) {
		AUTO(message_free) struct message message = MESSAGE_NONE;
		r = message_receive(channel, MAX_TEXT_BYTES, true, &message);
		if (r >= 0)
			take(&message, context);
	}

	/* One that is stuck in the kernel is left behind. */
	kill(pid, SIGKILL);
	if (r == -EPIPE)
		TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
}

static void take_text(struct message *message, void *text)
{
	SWAP(*(char **)text, message->bytes);
}

char *errand_run_for_text(struct errand errand)
{
	char *text = NULL;
	errand_run(errand, take_text, &text);
	return text;
}

int open_below(int dir_fd, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS | RESOLVE_BENEATH };
	if (*path == '/')
		how.resolve = RESOLVE_NO_MAGICLINKS | RESOLVE_IN_ROOT;
	int fd = syscall(SYS_openat2, dir_fd, path, &how, sizeof(how));
	if (fd < 0)
		return last_error();
	return fd;
}
