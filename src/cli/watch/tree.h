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

/*
 * Which crashes have failed the command: those after which each ancestor, up to the command, has failed too. A death
 * test's parent goes on to succeed. An ancestor that has crashed has a reason of its own.
 */
struct blame {
	struct suspect *suspects;
	size_t count;
};

/* Gives the crash's number. */
size_t blame_add_crash(struct blame *blame, pid_t pid);
void blame_note_end(struct blame *blame, pid_t pid, bool has_failed);
bool blame_has_ancestor(const struct blame *blame, pid_t pid);
/* Gives the verdict on each crash, and frees the rest. */
bool *blame_find(struct blame *blame);

/* The text of /proc/TID/status, which is empty if there is no such thread. */
char *status_read(pid_t tid) __attribute__((returns_nonnull));
bool status_shows_end(const char *status);
