/*
 * A process may hold a file open that its user may not read, and it chooses where its files lie. So they are looked at
 * by a child that has become that user, and that is killed if a filesystem hangs. This takes CAP_SETUID.
 */
#pragma once

#include "boundary/message.h"

#include <sys/types.h>

struct file_rights {
	uid_t uid;
	gid_t gid;
};

struct errand {
	struct file_rights rights;
	int fds[2]; /* the only ones that the child keeps; it gets them under other numbers. -1 for none */
	void (*work)(const struct errand *errand);
	const void *context;
	uint64_t patience_usec; /* 0 for a second */
};

/* For the work: hands back a text, and a descriptor unless that is -1. */
void errand_give(const char *text, int fd);
/* Calls take for each such message, which may take the text or the descriptor out of it. */
void errand_run(struct errand errand, void (*take)(struct message *message, void *context), void *context);
/* For work that gives one text, or none. */
char *errand_run_for_text(struct errand errand);

/* Opens with O_PATH. Neither a link nor ".." leads out of the folder, which for an absolute path stands for /. */
int open_below(int dir_fd, const char *path);
