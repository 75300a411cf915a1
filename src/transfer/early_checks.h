/* Whether a process's memory may outlive it without harm to its successor, or to the core. */
#pragma once

#include "process/process.h"

struct early_permit {
	const char *refusal; /* NULL if every check has passed */
	int oom_score_fd;
};

#define EARLY_PERMIT_NONE ((struct early_permit){ .oom_score_fd = -1 })

/* It needs all of root's privileges. */
struct early_permit early_check(const struct process *process);
void early_permit_close(struct early_permit *permit);
