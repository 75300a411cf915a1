/* The thread with the crashed user's rights. */
#include "process/as_user.h"

#include <linux/openat2.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

#include "base/rights.h"
#include "base/thread.h"

#define TIMEOUT_USEC SEC

struct errand {
	struct file_rights rights;
	void (*work)(void *context);
	void *context;
};

static void *take_rights_and_work(void *argument)
{
	/* These calls act on this thread alone. They report no failure, but an id of -1 gives the current one. */
	const struct errand *errand = argument;
	struct file_rights rights = errand->rights;
	syscall(SYS_setgroups, 0, NULL);
	setfsgid(rights.gid);
	setfsuid(rights.uid);
	if ((uid_t)setfsuid(-1) == rights.uid && (gid_t)setfsgid(-1) == rights.gid && rights_keep_capabilities(0) >= 0)
		errand->work(errand->context);
	return NULL;
}

bool run_as_user(struct file_rights rights, void (*work)(void *context), void *context)
{
	struct errand *errand = must(malloc(sizeof(*errand)));
	*errand = (struct errand){ .rights = rights, .work = work, .context = context };
	pthread_t thread;
	if (thread_start(&thread, take_rights_and_work, errand) >= 0 && !thread_join_within(thread, TIMEOUT_USEC))
		return false;
	free(errand);
	return true;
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
