/* doctor PID and doctor UNIT: puts a living process through the handler's own decision. */
#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "capture/decide.h"
#include "process/memory.h"
#include "process/pod.h"
#include "store/burst.h"
#include "store/space.h"
#include "system/doctor.h"
#include "system/register.h"

static uint64_t resolve_target(const char *target)
{
	uint64_t pid = 0;
	if (text_to_number(target, &pid))
		return pid;

	AUTO_FREE char *output = NULL;
	char *const argv[] = { "systemctl", "show", "--property=MainPID", "--value", "--", (char *)target, NULL };
	if (child_run_logged((struct child_options){ argv, { -1 } }, 10 * SEC, &output) == 0)
		text_to_number(text_trim(output), &pid);
	return pid;
}

/* Close to the kernel's rule, which also knows which file mappings were written to. */
static bool is_dumped(const struct mapping *mapping, unsigned filter)
{
	if (mapping->dont_dump || mapping->backing == BACKING_KERNEL || mapping->backing == BACKING_DEVICE)
		return false;
	if (mapping->backing == BACKING_HUGE_ANONYMOUS || mapping->backing == BACKING_HUGE_FILE)
		return filter & (mapping->shared ? DUMP_HUGE_SHARED : DUMP_HUGE_PRIVATE);
	if (mapping->shared)
		return filter &
		       (mapping->backing == BACKING_FILE || mapping->backing == BACKING_REMOTE ? DUMP_FILE_SHARED
		                                                                               : DUMP_SHARED);
	if (mapping->backing == BACKING_ANONYMOUS)
		return filter & DUMP_PRIVATE;
	return filter & (mapping->writable ? DUMP_PRIVATE | DUMP_FILE_PRIVATE : DUMP_FILE_PRIVATE);
}

static void measure(struct process *process, struct situation *situation)
{
	unsigned filter = coredump_filter_read(process->dir_fd);
	maps_add_details(&process->maps, process->dir_fd);

	situation->core_bytes = situation->touched_bytes = 64 * KIB; /* headers, notes and first pages */
	FOREACH_N(mapping, process->maps.items, process->maps.count) {
		if (!is_dumped(mapping, filter))
			continue;
		uint64_t before = situation->touched_bytes;
		struct page_walk walk = { process, mapping, mapping->memory };
		for (struct page_run run; page_walk_next(&walk, &run) > 0;)
			situation->touched_bytes += range_bytes(run.memory);
		if (situation->touched_bytes > before)
			situation->core_bytes += range_bytes(mapping->memory);
	}
}

/* False if the kernel would call no handler at all. */
static bool check_reach(json_t *findings, const struct process *process, const struct situation *situation)
{
	if (situation->soft_limit_bytes == 1) {
		finding_add(
			findings, "process", STATUS_PROBLEM, "raise its RLIMIT_CORE (LimitCORE= in a unit)",
			"Nothing would be kept: a soft RLIMIT_CORE of exactly 1 makes the kernel skip every handler.");
		return false;
	}

	/* The kernel hands the files of a process that is not plainly dumpable to root. */
	struct stat st = { 0 };
	AUTO_FREE char *dumpable = sysctl_read("fs.suid_dumpable");
	const char *uids = text_field(process->status, "Uid:") ?: "";
	fstat(process->mem_fd, &st);
	if (st.st_uid != 0 || strtoul(uids, NULL, 10) == 0)
		return true;

	bool blocked = streq(dumpable, "0");
	finding_add(findings, "process", blocked ? STATUS_PROBLEM : STATUS_NOTE, blocked ? "corecatch register" : NULL,
	            "%s",
	            blocked ? "Nothing would be kept: it changed its ids, and fs.suid_dumpable is 0."
	                    : "It is set-id or changed its ids, so its core would be root's alone. If it turned off "
	                      "PR_SET_DUMPABLE, there would be none.");
	return !blocked;
}

static json_t *predict(json_t *findings, const struct config *config, const json_t *record, struct situation *situation)
{
	const struct section *rule = config_find_rule(config, record);
	struct settings settings = config_settings(config, rule);
	AUTO(store_close) struct store store = STORE_NONE;
	struct space space = { 0 };
	if (store_open_or_parent(&store, &settings) >= 0)
		space_measure(&store, &space);
	situation->room_bytes = space.room_bytes;
	situation->filesystem_bytes = space.total_bytes;
	situation->burst_is_spent = !burst_count(&store, record, &settings, clock_realtime(), BURST_PEEK);

	static const char *const keep_names[] = { "full", "stacks", "record" };
	static const char *const keep_texts[] = { "its whole core", "only its stacks", "only a record" };
	struct decision decision = decide(&settings, situation);
	AUTO_FREE char *reason = decision_explain(&decision, &settings, situation, rule ? rule->name : NULL);
	AUTO_FREE char *why = reason ? text_copy(reason)
	                             : text_format("It fits the room and the limits%s%s%s.", rule ? " of [Rule " : "",
	                                           rule ? rule->name : "", rule ? "]" : "");
	finding_add(
		findings, "process",
		!reason                        ? STATUS_OK
		: decision.cause == CAUSE_KEEP ? STATUS_NOTE
					       : STATUS_PROBLEM,
		NULL, "If %s[%" PRIu64 "] crashed now, %s would be kept. A core would take about %s on disk, of %s. %s",
		object_text(record, "comm"), object_number(record, "pid", 0),
		decision.on_trial ? "its core, if it compresses enough, or else its stacks" : keep_texts[decision.keep],
		size_label(situation->touched_bytes).text, size_label(situation->core_bytes).text, why);

	json_t *prediction = json_pack("{s:O,s:O,s:s}", "pid", json_object_get(record, "pid"), "exe",
	                               json_object_get(record, "exe"), "keep", keep_names[decision.keep]);
	object_set_text(prediction, "method", decision.keep == KEEP_FULL ? method_names[decision.method] : NULL);
	object_set_number(prediction, "core_bytes", situation->core_bytes);
	object_set_number(prediction, "disk_bytes", situation->touched_bytes);
	object_set_text(prediction, "rule", rule ? rule->name : NULL);
	object_set_text(prediction, "reason", reason);
	return prediction;
}

json_t *doctor_process(json_t *findings, const struct config *config, const char *target)
{
	uint64_t pid = resolve_target(target);
	AUTO_CLOSE int proc_fd = open_at(AT_FDCWD, "/proc", O_PATH | O_DIRECTORY, 0);
	AUTO(process_close) struct process process = PROCESS_NONE;
	int r = pid == 0 || pid > INT_MAX ? -ESRCH : process_open(&process, proc_fd, pid, pid);
	if (r >= 0)
		r = process_open_memory(&process);
	if (r < 0) {
		bool is_absent = r == -ESRCH || r == -ENOENT;
		finding_add(findings, "process", STATUS_PROBLEM,
		            is_absent ? "give a PID, or a unit that is running" : "run this as root",
		            "%s cannot be examined: %s.", target, strerror(is_absent ? ESRCH : -r));
		return NULL;
	}

	AUTO_JSON json_t *record = record_new(clock_realtime());
	object_set_number(record, "pid", pid);
	object_set_number(record, "uid", text_field_number(process.status, "Uid:"));
	object_set_number(record, "signal", signal_parse("SEGV"));
	process_describe(&process, record);
	pod_describe(config->settings.kubelet_logs, record);

	struct situation situation = { UNLIMITED, UNLIMITED, .can_read_directly = true };
	process_core_limits(&process, &situation.soft_limit_bytes, &situation.hard_limit_bytes);
	measure(&process, &situation);
	return check_reach(findings, &process, &situation) ? predict(findings, config, record, &situation) : NULL;
}
