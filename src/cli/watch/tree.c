/* Goes through /proc. */
#include "cli/watch/tree.h"

#include "base/io.h"
#include "base/text.h"

struct relative {
	pid_t pid, parent;
};

struct suspect {
	pid_t pid;             /* until it has ended */
	struct pids ancestors; /* that have not ended yet */
	bool is_cleared;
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

char *status_read(pid_t tid)
{
	AUTO_FREE char *path = text_format("/proc/%d/status", tid);
	char *status = NULL;
	read_text_at(AT_FDCWD, path, MIB, &status);
	return status ?: text_copy("");
}

/* A process whose main thread alone has ended has that state too. */
bool status_shows_end(const char *status)
{
	return *(text_field(status, "State:") ?: "Z") == 'Z' && known_or(text_field_number(status, "Threads:"), 0) <= 1;
}

struct pids tree_list(pid_t command)
{
	struct pids tree = { 0 };
	AUTO_FREE struct relative *others = NULL;
	size_t other_count = 0;
	AUTO_DIR DIR *processes = dir_open(AT_FDCWD, "/proc");
	for (const char *name; (name = dir_next(processes));) {
		pid_t pid = strtol(name, NULL, 10);
		AUTO_FREE char *status = status_read(pid);
		if (status_shows_end(status))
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

size_t blame_add_crash(struct blame *blame, pid_t pid)
{
	struct suspect *suspect = APPEND(blame->suspects, blame->count);
	*suspect = (struct suspect){ .pid = pid };
	for (;;) {
		AUTO_FREE char *status = status_read(pid);
		pid = known_or(text_field_number(status, "PPid:"), 0);
		suspect->is_cleared = pid == 0; /* it is an orphan */
		if (pid == 0 || pid == getpid())
			return blame->count - 1;
		*APPEND(suspect->ancestors.items, suspect->ancestors.count) = pid;
	}
}

void blame_note_end(struct blame *blame, pid_t pid, bool has_failed)
{
	bool has_crashed = false;
	for (size_t i = blame->count; i-- > 0;) {
		struct suspect *suspect = &blame->suspects[i];
		if (suspect->pid == pid)
			has_crashed = TAKE(suspect->pid, 0);
		suspect->is_cleared |= (has_crashed || !has_failed) && pids_has(&suspect->ancestors, pid);
		pids_remove(&suspect->ancestors, pid);
	}
}

bool blame_has_ancestor(const struct blame *blame, pid_t pid)
{
	FOREACH_N(suspect, blame->suspects, blame->count)
		if (pids_has(&suspect->ancestors, pid))
			return true;
	return false;
}

bool *blame_find(struct blame *blame)
{
	bool *verdicts = must(calloc(blame->count + 1, sizeof(bool)));
	for (size_t i = 0; i < blame->count; i++) {
		verdicts[i] = !blame->suspects[i].is_cleared && blame->suspects[i].ancestors.count == 0;
		pids_free(&blame->suspects[i].ancestors);
	}
	free(TAKE(blame->suspects, NULL));
	return verdicts;
}
