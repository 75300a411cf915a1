/* Goes through /proc. */
#include "cli/watch/tree.h"

#include "base/io.h"
#include "base/text.h"

struct relative {
	pid_t pid, parent;
};

bool pids_has(const struct pids *pids, pid_t pid)
{
	FOREACH_N(item, pids->items, pids->count)
		if (*item == pid)
			return true;
	return false;
}

void pids_remove(struct pids *pids, pid_t pid)
{
	FOREACH_N(item, pids->items, pids->count)
		if (*item == pid)
			*item = pids->items[--pids->count];
}

void pids_free(struct pids *pids)
{
	free(pids->items);
}

struct pids tree_list(pid_t command)
{
	struct pids tree = { 0 };
	AUTO_FREE struct relative *others = NULL;
	size_t other_count = 0;
	AUTO_DIR DIR *processes = dir_open(AT_FDCWD, "/proc");
	for (const char *name; (name = dir_next(processes));) {
		AUTO_FREE char *path = text_format("/proc/%s/status", name), *status = NULL;
		pid_t pid = strtol(name, NULL, 10);
		if (pid == 0 || read_text_at(AT_FDCWD, path, MIB, &status) < 0)
			continue;
		/* A process whose main thread alone has ended looks like one that has ended. */
		if (*(text_field(status, "State:") ?: "Z") == 'Z' && text_field_number(status, "Threads:") <= 1)
			continue;
		if (pid == command || text_field_number(status, "TracerPid:") == (uint64_t)getpid())
			*APPEND(tree.items, tree.count) = pid;
		else
			*APPEND(others, other_count) = (struct relative){ pid, text_field_number(status, "PPid:") };
	}

	for (size_t i = 0; i < tree.count; i++)
		FOREACH_N(other, others, other_count)
			if (other->parent == tree.items[i])
				*APPEND(tree.items, tree.count) = other->pid;
	return tree;
}
