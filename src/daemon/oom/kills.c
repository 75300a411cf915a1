/*
 * For a kill the kernel logs a report, of which it leaves out most if there are more than ten in five seconds:
 *
 *     NAME invoked oom-killer: gfp_mask=..., order=0, ...
 *     memory: usage 65536kB, limit 65536kB, failcnt 39
 *     [    812]  1000   812 ...
 *     oom-kill:constraint=CONSTRAINT_MEMCG,...,oom_memcg=/a,task_memcg=/a/b,task=NAME,pid=812,uid=1000
 *     Memory cgroup out of memory: Killed process 812 (NAME) total-vm:...kB, anon-rss:...kB, ... UID:1000 ...
 *
 * The last line always comes. Users choose the names of their processes and of some cgroups, so no name may end a
 * field.
 */
#include "daemon/oom/kills.h"

#include <signal.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <syslog.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/units.h"
#include "process/service.h"
#include "process/state.h"
#include "store/records.h"

#define NO_KILL             \
	((struct oom_kill){ \
		.sequence = UNKNOWN, .pid = UNKNOWN, .uid = UNKNOWN, .rss_bytes = UNKNOWN, .limit_bytes = UNKNOWN })
#define GROUP_ENDING " are going to be killed due to memory.oom.group set"
/* The kills of one group follow each other without a pause. */
#define MAX_GAP_USEC SEC

void oom_kill_free(struct oom_kill *kill)
{
	free(kill->comm);
	free(kill->cgroup);
	free(kill->short_cgroup);
	*kill = NO_KILL;
}

void oom_report_free(struct oom_report *report)
{
	free(report->summary);
	free(report->group);
	ranges_free(&report->pids);
	oom_kill_free(&report->victim);
	*report = (struct oom_report){ 0 };
}

static const char *find_last(const char *text, const char *part)
{
	const char *last = NULL;
	for (const char *found = text; (found = strstr(found, part)); found++)
		last = found;
	return last;
}

static uint64_t number_after(const char *text, const char *key)
{
	return strtoull(text_after(strstr(text, key) ?: "", key) ?: "0", NULL, 10);
}

static bool parse_kill(const char *message, struct oom_kill *kill)
{
	const char *rest = text_after(message, "Memory cgroup out of memory");
	kill->reason = rest ? OOM_IN_CGROUP : OOM_IN_MACHINE;
	rest = rest ?: text_after(message, "Out of memory (oom_kill_allocating_task)") ?: text_after(message, "Out of memory");
	const char *victim = text_after(rest ?: "", ": Killed process ");
	const char *name = strchr(victim ?: "", '('), *figures = find_last(name ?: "", ") total-vm:");
	if (!victim || !name || !figures)
		return false;

	kill->pid = strtoull(victim, NULL, 10);
	kill->comm = must(strndup(name + 1, figures - name - 1));
	kill->uid = strstr(figures, " UID:") ? number_after(figures, " UID:") : UNKNOWN;
	kill->virtual_kib = number_after(figures, "total-vm:");
	kill->rss_bytes = KIB * (number_after(figures, "anon-rss:") + number_after(figures, "file-rss:") +
	                         number_after(figures, "shmem-rss:"));
	return true;
}

/* NULL unless the key is there just once. A second one would be part of a name. */
static const char *find_only(const char *text, const char *key)
{
	const char *found = strstr(text, key);
	if (found != find_last(text, key))
		return NULL;
	return found;
}

/* False if the report is of some other kill. */
static bool take_summary(const struct oom_report *report, struct oom_kill *kill)
{
	AUTO_FREE char *ending = text_format(",task=%s,pid=%" PRIu64 ",uid=%" PRIu64, kill->comm, kill->pid, kill->uid);
	if (!report->summary || !text_ends_with(report->summary, ending))
		return false;

	AUTO_FREE char *summary = must(strndup(report->summary, strlen(report->summary) - strlen(ending)));
	const char *own = find_only(summary, ",task_memcg=/"), *limited = find_only(summary, ",oom_memcg=/");
	if (own)
		kill->cgroup = text_copy(strchr(own, '/'));
	if (own && limited && limited < own)
		kill->short_cgroup = must(strndup(strchr(limited, '/'), own - strchr(limited, '/')));

	if (kill->reason == OOM_IN_CGROUP)
		kill->limit_bytes = report->limit_bytes ?: UNKNOWN;
	else if (report->is_by_hand)
		kill->reason = OOM_BY_HAND;
	else if (!text_after(summary, "CONSTRAINT_NONE,"))
		kill->reason = OOM_IN_NODES;
	return true;
}

static bool is_listed(const struct oom_report *report, uint64_t pid)
{
	FOREACH_N(pids, report->pids.items, report->pids.count)
		if (range_has(*pids, pid))
			return true;
	return false;
}

/*
 * oom_kill_process() goes through the whole group, the victim included, and names each process by a thread that still
 * has its memory. If the victim's main thread has exited by then, that is an ID and a name which the report lacks.
 */
static bool names_victim_again(const struct oom_report *report, const struct oom_kill *kill)
{
	const struct oom_kill *victim = &report->victim;
	if (!report->awaits_repeat)
		return false;
	return kill->pid == victim->pid || (kill->virtual_kib == victim->virtual_kib && !is_listed(report, kill->pid));
}

static void complete_kill(struct oom_report *report, struct oom_kill *kill)
{
	struct oom_kill *victim = &report->victim;
	bool is_in_group = report->group && kill->usec <= victim->usec + MAX_GAP_USEC;
	report->is_open = false;
	victim->usec = kill->usec;

	if (is_in_group && names_victim_again(report, kill)) {
		kill->is_repeat = true;
		report->awaits_repeat = false;
	} else if (is_in_group && is_listed(report, kill->pid)) {
		kill->is_with_group = true;
		kill->reason = victim->reason;
		kill->limit_bytes = victim->limit_bytes;
		kill->cgroup = text_copy(report->group);
		kill->short_cgroup = text_copy_or_null(victim->short_cgroup);
	} else if (take_summary(report, kill)) {
		text_replace(&report->summary, NULL);
		text_replace(&victim->short_cgroup, kill->short_cgroup);
		victim->reason = kill->reason;
		victim->limit_bytes = kill->limit_bytes;
	} else if (!is_in_group) {
		ranges_free(&report->pids); /* this kill has no report, so the last one is over */
		text_replace(&report->group, NULL);
	}

	/* If the group is killed next, this was the one that the kernel chose. */
	if (!kill->is_repeat && !kill->is_with_group) {
		report->chosen_pid = kill->pid;
		report->chosen_kib = kill->virtual_kib;
	}
}

/* Version 1 of cgroups has a second limit, for memory and swap together. */
static void take_limit(struct oom_report *report, const char *figures)
{
	uint64_t usage_bytes = strtoull(figures, NULL, 10) * KIB, limit_bytes = number_after(figures, "limit ") * KIB;
	if (report->limit_bytes == 0 || (!report->is_at_limit && usage_bytes >= limit_bytes))
		report->limit_bytes = limit_bytes;
	report->is_at_limit |= usage_bytes >= limit_bytes;
}

static void take_report_line(struct oom_report *report, const char *message)
{
	const char *figures = text_after(message, "memory: usage ") ?: text_after(message, "memory+swap: usage ");
	const char *group = text_after(message, "Tasks in "), *summary = text_after(message, "oom-kill:constraint=");
	if (group && text_ends_with(group, GROUP_ENDING)) {
		text_set(&report->group, "%.*s", (int)(strlen(group) - strlen(GROUP_ENDING)), group);
		report->victim.pid = report->chosen_pid;
		report->victim.virtual_kib = report->chosen_kib;
		report->awaits_repeat = true;
	} else if (summary) {
		text_replace(&report->summary, summary);
	} else if (report->is_open && figures && strstr(figures, "kB, limit ")) {
		take_limit(report, figures);
	} else if (report->is_open && *message == '[') {
		uint64_t pid = strtoull(message + 1, NULL, 10);
		ranges_add(&report->pids, (struct range){ pid, pid + 1 });
	} else if (strstr(message, " invoked oom-killer: gfp_mask=")) {
		oom_report_free(report);
		report->is_open = true;
		report->is_by_hand = strstr(message, "), order=-1, oom_score_adj=");
	}
}

bool oom_take_kernel_entry(struct oom_report *report, const char *entry, struct oom_kill *ret)
{
	/* What a program writes to /dev/kmsg never gets the kernel's facility. */
	AUTO(oom_kill_free) struct oom_kill kill = NO_KILL;
	unsigned priority;
	const char *text = strchr(entry, ';');
	if (!text || sscanf(entry, "%u,%" SCNu64 ",%" SCNu64, &priority, &kill.sequence, &kill.usec) != 3 ||
	    priority > LOG_DEBUG)
		return false;

	AUTO_FREE char *escaped = must(strndup(text + 1, strcspn(text + 1, "\n"))), *message = text_unescape(escaped);
	if (priority != LOG_ERR || !parse_kill(message, &kill)) {
		take_report_line(report, message);
		return false;
	}
	complete_kill(report, &kill);
	*ret = TAKE(kill, NO_KILL);
	return true;
}

/* Before a kill it lists the cgroups that it chose from, the likeliest first, each with its memory. */
static void take_candidate(struct oom_report *report, const char *message)
{
	struct oom_kill *first = &report->victim;
	message += strspn(message, " \t");
	const char *path = text_after(message, "Path: "), *size = text_after(message, "Current Memory Usage: ");
	if (text_after(message, "Considered "))
		oom_report_free(report);
	else if (path && !first->cgroup)
		first->cgroup = text_copy(path);
	else if (size && first->rss_bytes == 0)
		size_parse(size, &first->rss_bytes);
}

bool oom_take_oomd_message(struct oom_report *report, const char *message, struct oom_kill *ret)
{
	/* Newer versions say "Marked CGROUP for killing due to". */
	const char *path = text_after(message, "Killed ") ?: text_after(message, "Marked ");
	const char *why = strstr(path ?: "", " due to memory ");
	if (!path || !why || *path != '/') {
		take_candidate(report, message);
		return false;
	}

	struct oom_kill kill = NO_KILL;
	kill.cgroup = must(strndup(path, why - path));
	if (text_ends_with(kill.cgroup, " for killing"))
		kill.cgroup[strlen(kill.cgroup) - strlen(" for killing")] = '\0';
	if (streq(kill.cgroup, report->victim.cgroup))
		kill.rss_bytes = report->victim.rss_bytes ?: UNKNOWN;

	const char *parent = text_after(why, " due to memory pressure for "), *end = find_last(parent ?: "", " being ");
	kill.reason = parent ? OOM_BY_OOMD_FOR_PRESSURE : OOM_BY_OOMD_FOR_SWAP;
	if (parent && end)
		kill.short_cgroup = must(strndup(parent, end - parent));
	oom_report_free(report);
	*ret = kill;
	return true;
}

json_t *oom_own_part(json_t *file)
{
	struct machine machine = machine_now();
	AUTO_FREE char *hostname = text_escape(machine.hostname);
	/* A machine may be given its name only after it has booted. */
	if (!json_object_get(file, "hostname") || streq(object_text(file, "boot_id"), machine.boot_id))
		object_set_text(file, "hostname", machine.hostname);
	if (streq(object_text(file, "hostname"), hostname))
		return file;
	return object_child(object_child(file, "hosts"), hostname);
}

uint64_t oom_count_unnamed(const struct store *store)
{
	AUTO_JSON json_t *file = store_read_state(store, OOM_FILE);
	return object_number(oom_own_part(file), "unnamed", 0);
}

/* The record of a kill. */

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
