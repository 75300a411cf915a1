/* corecatch snapshot: the answer for processes that live on. */
#include "base/io.h"
#include "base/map.h"
#include "cli/hangs.h"
#include "cli/own_capture.h"
#include "cli/watch/tree.h"
#include "crash/rules.h"

static bool can_write_store(const struct command *command)
{
	AUTO(store_close) struct store store = STORE_NONE;
	return geteuid() == 0 && store_open(&store, &command->config.settings, STORE_WRITE) >= 0;
}

static bool is_called(const struct command *command, const struct process *process, const char *name)
{
	static const enum match_kind kinds[] = { MATCH_UNIT, MATCH_POD, MATCH_CONTAINER, MATCH_SERVICE };

	AUTO_RECORD struct record *record = record_new(0);
	AUTO(reader_close) struct reader reader = READER_NEW;
	process_read_cgroup(process, &record->cgroup);
	pod_find_names(command->config.settings.kubelet_logs, &record->cgroup, &record->pod);
	record->identity.service = service_from_cgroup(&record->cgroup, &record->pod)
	                                   ?: service_from_runtime("/var/lib", &record->cgroup, &reader);
	FOREACH(kind, kinds)
		if (match_fits(&(struct match){ .kind = *kind, .pattern = (char *)name }, record))
			return true;
	return false;
}

/* The names are those of a process's cgroup, so they are looked up once for each. */
static struct pids find_processes(const struct command *command, const char *name)
{
	struct pids found = { 0 };
	AUTO(map_free) struct map cgroups = { 0 };
	AUTO_DIR DIR *processes = dir_open(AT_FDCWD, "/proc");
	for (const char *entry; (entry = dir_next(processes));) {
		pid_t pid = strtol(entry, NULL, 10);
		AUTO(process_close) struct process process = PROCESS_NONE;
		AUTO_FREE char *cgroup = NULL;
		if (pid == 0 || pid == getpid() || process_open(&process, dirfd(processes), pid, pid) < 0 ||
		    read_text_at(process.dir_fd, "cgroup", MIB, &cgroup) < 0 || status_shows_end(process.status))
			continue;
		if (map_add_new(&cgroups, cgroup))
			map_find(&cgroups, cgroup)->number = is_called(command, &process, name);
		if (map_find(&cgroups, cgroup)->number)
			*APPEND(found.items, found.count) = pid;
	}
	return found;
}

int verb_snapshot(struct command *command)
{
	if (command->operand_count == 0)
		return fail(EXIT_USAGE, "snapshot needs a PID or a unit; see corecatch snapshot --help");
	const char *name = command->operands[0];
	AUTO(pids_free) struct pids pids = { 0 };
	uint64_t number;
	if (!text_to_number(name, &number))
		pids = find_processes(command, name);
	else if (number == 0 || number > INT_MAX)
		return fail(EXIT_FAILURE, "PID %s gets no snapshot: there is no such process", name);
	else if ((pid_t)number == getpid())
		return fail(EXIT_FAILURE, "PID %s gets no snapshot: it is this very command", name);
	else
		*APPEND(pids.items, pids.count) = number;
	if (pids.count == 0)
		return fail(EXIT_FAILURE, "%s is no PID, and no unit, pod or container with a running process", name);
	if (own_capture_prepare(command) != 0)
		return EXIT_FAILURE;

	AUTO(hang_inquiry_free)
	struct hang_inquiry inquiry = { .command = command, .is_stored = can_write_store(command), .tracer_fd = -1 };
	if (command->values[OPTION_FULL] && !inquiry.is_stored && !command->values[OPTION_OUTPUT])
		return fail(EXIT_USAGE, "--full needs a place for the core; give --output=DIR, or run this as root");
	inquiry.snapshots = waits_read(pids.items, pids.count);
	return hangs_answer(&inquiry);
}
