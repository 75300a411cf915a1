/*
 * A process may hold a file open that its user may not read, and it chooses where its files lie. So a thread of its own
 * looks at them: it has the user's rights alone, and is left behind if a filesystem hangs. This takes CAP_SETUID.
 */
#pragma once

#include "base/base.h"

struct file_rights {
	uid_t uid;
	gid_t gid;
};

/* False if the thread was left behind. It then keeps the context, and all that this points to, until the program ends.
 */
bool run_as_user(struct file_rights rights, void (*work)(void *context), void *context);
/* Opens with O_PATH. Neither a link nor ".." leads out of the folder, which for an absolute path stands for /. */
int open_below(int dir_fd, const char *path);
