/* The record of a kill. */
#include <signal.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "daemon/oom/kills.h"
#include "process/service.h"

static uint64_t find_limit(const struct oom_kill *kill)
{
	struct sysinfo machine;
	if ((kill->reason == OOM_IN_MACHINE || kill->reason == OOM_BY_OOMD_FOR_SWAP) && sysinfo(&machine) >= 0)
		return (uint64_t)machine.totalram * machine.mem_unit;
	return kill->limit_bytes;
}

static char *describe_cause(const struct oom_kill *kill, uint64_t limit_bytes)
{
	AUTO_FREE char *cgroup = text_copy("its cgroup"), *limit = text_copy("");
	if (kill->short_cgroup && !streq(kill->short_cgroup, kill->cgroup))
		text_set(&cgroup, "its parent cgroup %s", kill->short_cgroup);
	if (limit_bytes != UNKNOWN)
		text_set(&limit, " of %s", size_label(limit_bytes).text);

	switch (kill->reason) {
	case OOM_IN_CGROUP:
		return text_format("The kernel killed it, because %s had reached its memory limit%s", cgroup, limit);
	case OOM_IN_NODES:
		return text_copy(
			"The kernel killed it, because the NUMA nodes that a process may use had run out of memory");
	case OOM_BY_HAND:
		return text_copy("The kernel killed it, because somebody had called the OOM killer with SysRq");
	case OOM_BY_OOMD_FOR_PRESSURE:
		return text_format(
			"systemd-oomd killed all its processes, because %s was under too much memory pressure", cgroup);
	case OOM_BY_OOMD_FOR_SWAP:
		return text_format("systemd-oomd killed all its processes, because the machine was running out of "
		                   "swap, and of its memory%s",
		                   limit);
	default:
		return text_format("The kernel killed it, because the machine had run out of its memory%s", limit);
	}
}

static void name_owner(struct record *record, const struct oom_kill *kill, const char *kubelet_logs)
{
	if (kill->cgroup) {
		AUTO_FREE char *line = text_format("0::%s", kill->cgroup);
		cgroup_parse(line, CGROUP_ROOT, &record->cgroup);
		pod_find_names(kubelet_logs, &record->cgroup, &record->pod);
	}
	record->process.comm = text_copy_or_null(kill->comm);
	record->identity.program = text_copy_or_null(kill->comm);
	AUTO(reader_close) struct reader reader = READER_NEW;
	record->identity.service = service_from_cgroup(&record->cgroup, &record->pod)
	                                   ?: service_from_runtime("/var/lib", &record->cgroup, &reader);
	if (!record->identity.service)
		record->identity.service = text_copy_or_null(kill->comm ?: record->cgroup.user_unit ?: record->cgroup.unit);
}

struct record *oom_describe(const struct oom_kill *kill, uint64_t age_usec, const char *kubelet_logs)
{
	struct record *record = record_new(sub_or_zero(clock_realtime(), age_usec));
	record->kind = KIND_OOM;
	record->received_usec = record->time_usec;
	record->boottime_usec = sub_or_zero(clock_read(CLOCK_BOOTTIME), age_usec);
	record->boot_id = current_boot_id();
	struct utsname machine;
	if (uname(&machine) >= 0)
		record->hostname = text_copy(machine.nodename);

	record->pid = kill->pid;
	record->uid = kill->uid;
	record->signal = SIGKILL;
	record->state.rss_bytes = kill->rss_bytes;
	record->state.memory_limit_bytes = find_limit(kill);
	name_owner(record, kill, kubelet_logs);

	record->cause = describe_cause(kill, record->state.memory_limit_bytes);
	if (kill->is_with_group)
		text_append(&record->cause, "; it went with the rest of its group, as memory.oom.group asks");
	text_append(&record->cause, ".");
	record_set_outcome(record, OUTCOME_SKIPPED, "An OOM kill is a SIGKILL, which leaves no core.");
	if (!kill->cgroup)
		text_append(&record->reason, " The kernel's log does not tell its cgroup.");
	record->uncounted = true;
	return record;
}
