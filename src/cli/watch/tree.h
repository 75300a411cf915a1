/* The processes of the command: those that this process traces, and all that descend from them or from the command. */
#pragma once

#include "base/base.h"

struct pids {
	pid_t *items;
	size_t count;
};

/* Those that have not ended. */
struct pids tree_list(pid_t command);
bool pids_has(const struct pids *pids, pid_t pid);
void pids_remove(struct pids *pids, pid_t pid);
void pids_free(struct pids *pids);
