/* doctor PID: puts a living process through the handler's own decision. */
#include <elf.h>

#include "base/arch.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/units.h"
#include "cli/doctor/diagnosis.h"
#include "cli/doctor/doctor.h"
#include "cli/doctor/plan.h"
#include "config/register.h"
#include "crash/plan.h"
#include "crash/record.h"
#include "handler/direct_checks.h"
#include "handler/release/permit.h"
#include "handler/release/role.h"
#include "handler/release/room.h"
#include "process/memory.h"
#include "process/protected.h"
#include "process/service.h"
#include "store/store.h"

/* Less shared memory than this is not worth a hint. */
#define MIN_SHARED_BYTES (16 * MIB)

/* The part of doctor PID that tells how long a process would be held. */

/* Puts a living process through the checks of an early release. */

/* The kernel tells a process the size of its program headers, which differs between 32 and 64 bits. */
static bool architecture_allows_it(const struct process *process)
{
	return process_auxv(process, AT_PHENT) == sizeof(Elf64_Phdr) && architecture_of_machine()->can_release_early;
}

static struct shortage find_obstacle(struct permit *permit, const struct process *process, const struct plan *plan)
{
	/* The handler decides before it knows of the store's room. */
	struct situation situation = plan->situation;
	situation.room_bytes = UNLIMITED;
	if (permit->refusal != HOLD_NONE)
		return (struct shortage){ .reason = permit->refusal };
	if (plan_make(situation).method != METHOD_DIRECT)
		return (struct shortage){ .reason = HOLD_NOT_DIRECT };
	if (!architecture_allows_it(process))
		return (struct shortage){ .reason = HOLD_ARCHITECTURE };

	/* What is not private would be copied into the handler's memory. */
	struct room_need need = { .limits = &permit->limits,
		                  .store = store_place_find(situation.settings),
		                  .core_bytes = plan->needed_bytes };
	uint64_t own_bytes = sub_or_zero(plan->needed_bytes, process_private_bytes(process) + permit->leases.bytes);
	if (need.store.is_in_memory)
		own_bytes += plan->needed_bytes;
	if (limits_add_own(&permit->limits, own_bytes) < 0)
		return (struct shortage){ .reason = HOLD_ROOM_UNKNOWN };
	return room_check(need);
}

/* Adds a finding. Gives NULL if the process would be released early, and otherwise why not. */
static const char *doctor_release(struct diagnosis *diagnosis, const struct process *process, const struct plan *plan,
                                  const char *not_direct)
{
	/* Only root may open the mapped files, and without that every one would seem to be locked. */
	if (geteuid() != 0) {
		finding_add(diagnosis, "release", STATUS_NOTE, "run this as root",
		            "Whether it would be released early cannot be checked by an ordinary user.");
		return "that could not be checked";
	}

	AUTO(modules_close) struct modules modules = { 0 };
	modules_open(&modules, process);
	AUTO(reader_close) struct reader reader = READER_NEW;
	AUTO(permit_close)
	struct permit permit =
		permit_ask(process, &modules, role_check(process, &reader), plan->situation.settings->release);
	struct shortage obstacle = find_obstacle(&permit, process, plan);
	enum hold_reason reason = obstacle.reason;
	const char *why = hold_reason_text(reason), *remedy = hold_reason_remedy(reason);
	if (reason == HOLD_NOT_DIRECT && not_direct) {
		why = not_direct;
		remedy = NULL;
	} else if (reason == HOLD_NOT_DIRECT) {
		why = "its memory would not be read directly";
	}

	if (reason == HOLD_NONE)
		finding_add(diagnosis, "release", STATUS_OK, NULL,
		            "It would be released early, and could restart while its core is written.");
	else if (reason == HOLD_TOO_SMALL)
		finding_add(diagnosis, "release", STATUS_OK, NULL,
		            "It would be held until its memory has been copied: with less than %s of private memory, "
		            "an early "
		            "release gains nothing.",
		            size_label(EARLY_THRESHOLD_BYTES).text);
	else if (obstacle.needed_bytes > 0)
		finding_add(diagnosis, "release", STATUS_NOTE, remedy,
		            "It would be held until its memory has been copied, because %s, which takes %s.", why,
		            size_label(obstacle.needed_bytes).text);
	else
		finding_add(diagnosis, "release", STATUS_NOTE, remedy,
		            "It would be held until its memory has been copied, because %s.", why);
	return why;
}

/* Close to the kernel's rule, which also knows which file mappings were written to. */
static bool is_dumped(const struct mapping *mapping, unsigned filter)
{
	if (mapping->dont_dump || mapping->backing == BACKING_KERNEL || mapping->backing == BACKING_DEVICE)
		return false;
	bool is_huge = mapping->backing == BACKING_HUGE_ANONYMOUS || mapping->backing == BACKING_HUGE_FILE;
	bool is_file = mapping->backing == BACKING_FILE || mapping->backing == BACKING_REMOTE;
	if (is_huge && mapping->shared)
		return filter & DUMP_HUGE_SHARED;
	if (is_huge)
		return filter & DUMP_HUGE_PRIVATE;
	if (is_file && mapping->shared)
		return filter & DUMP_FILE_SHARED;
	if (mapping->shared)
		return filter & DUMP_SHARED;
	if (mapping->backing == BACKING_ANONYMOUS)
		return filter & DUMP_PRIVATE;
	if (mapping->writable)
		return filter & (DUMP_PRIVATE | DUMP_FILE_PRIVATE);
	return filter & DUMP_FILE_PRIVATE;
}

static uint64_t count_touched(const struct process *process, const struct mapping *mapping)
{
	uint64_t bytes = 0;
	struct page_walk walk;
	page_walk_start(&walk, process, mapping, mapping->memory);
	for (struct page_run run; page_walk_next(&walk, &run) > 0;)
		bytes += range_bytes(run.memory);
	return bytes;
}

/* Gives how many of the touched bytes are shared. */
static uint64_t measure(const struct process *process, struct situation *situation, const char **ret_not_direct)
{
	AUTO_FREE struct segment *segments = NULL;
	size_t segment_count = 0;
	uint64_t shared_bytes = 0;
	situation->core_bytes = situation->touched_bytes = 64 * KIB; /* headers, notes and first pages */
	FOREACH_N(mapping, process->maps.items, process->maps.count) {
		if (!is_dumped(mapping, process->maps.coredump_filter))
			continue;
		bool is_shared = mapping_is_shared(mapping, process->dir_fd);
		if (is_shared && situation->settings->exclude == EXCLUDE_SHARED) {
			situation->left_out_bytes += range_bytes(mapping->memory);
			continue;
		}

		uint64_t bytes = count_touched(process, mapping);
		if (bytes == 0)
			continue;
		situation->touched_bytes += bytes;
		situation->core_bytes += range_bytes(mapping->memory);
		if (is_shared)
			shared_bytes += bytes;
		*APPEND(segments, segment_count) =
			(struct segment){ .memory = mapping->memory, .file_bytes = range_bytes(mapping->memory) };
	}
	*ret_not_direct = NOT_DIRECT_WITHOUT_MEMORY;
	struct core_facts core = { .summary.segment_count = segment_count, .segments = segments };
	if (process->mem_fd >= 0)
		*ret_not_direct = direct_find_obstacle(&core, process);
	situation->cannot_read_directly = *ret_not_direct;
	return shared_bytes;
}

/* False if the kernel would call no handler at all. */
static bool check_dumpable(struct diagnosis *diagnosis, const struct process *process)
{
	/* The kernel hands the files of a process that is not plainly dumpable to root. */
	struct stat st = { 0 };
	AUTO_FREE char *dumpable = sysctl_read("fs.suid_dumpable");
	const char *uids = text_field(process->status, "Uid:") ?: "";
	fstat(process->pagemap_fd, &st);
	if (st.st_uid != 0 || strtoul(uids, NULL, 10) == 0)
		return true;

	if (streq(dumpable, "0")) {
		finding_add(diagnosis, "process", STATUS_PROBLEM, "corecatch register",
		            "Nothing would be kept: it changed its ids, and fs.suid_dumpable is 0.");
		return false;
	}
	finding_add(diagnosis, "process", STATUS_NOTE, NULL,
	            "It is set-id or changed its ids, so its core would be root's alone. If it turned off "
	            "PR_SET_DUMPABLE, there would be none.");
	return true;
}

static json_t *predict(struct diagnosis *diagnosis, const struct config *config, const struct process *process,
                       const struct record *record, struct core_limits limits)
{
	AUTO(forecast_end) struct forecast forecast;
	forecast_start(&forecast, config, record, limits);
	const char *not_direct = NULL;
	uint64_t shared_bytes = measure(process, &forecast.situation, &not_direct);

	struct plan plan = plan_make(forecast.situation);
	AUTO_FREE char *condition = text_format("%s[%" PRIu64 "] crashed now", record->process.comm ?: "", record->pid);
	json_t *prediction = doctor_plan(diagnosis, condition, record, &plan);
	if (shared_bytes >= MIN_SHARED_BYTES && shared_bytes > plan.situation.touched_bytes / 2)
		finding_add(diagnosis, "shared", STATUS_NOTE,
		            "set Exclude=shared in a rule for it, unless that memory is needed",
		            "Shared memory would be %s of its core, and is copied while the process is held.",
		            size_label(shared_bytes).text);

	const char *not_early = NULL;
	if (plan.keep == KEEP_FULL)
		not_early = doctor_release(diagnosis, process, &plan, not_direct);
	json_object_set_new(prediction, "released_early", json_boolean(plan.keep == KEEP_FULL && !not_early));
	object_set_text(prediction, "not_early", not_early);
	object_set_number(prediction, "shared_bytes", shared_bytes);
	return prediction;
}

static int open_target(struct process *process, uint64_t pid)
{
	if (pid == 0 || pid > INT_MAX)
		return -ESRCH;
	AUTO_CLOSE int proc_fd = open_at(AT_FDCWD, "/proc", O_PATH | O_DIRECTORY, 0);
	int r = process_open(process, proc_fd, pid, pid);
	if (r < 0)
		return r;
	r = process_open_memory(process);
	if (r < 0 && process->pagemap_fd >= 0 && kernel_forbids_reading_memory())
		return process_load_maps(process);
	if (r >= 0)
		protected_pages_list(process);
	return r;
}

json_t *doctor_process(struct diagnosis *diagnosis, const struct config *config, uint64_t pid)
{
	AUTO(process_close) struct process process = PROCESS_NONE;
	int r = open_target(&process, pid);
	if (r < 0) {
		const char *remedy = "run this as root";
		if (r == -ESRCH || r == -ENOENT) {
			r = -ESRCH;
			remedy = "give the PID of a running process, or a unit";
		}
		finding_add(diagnosis, "process", STATUS_PROBLEM, remedy, "%" PRIu64 " cannot be examined: %s.", pid,
		            strerror(-r));
		return NULL;
	}

	AUTO_RECORD struct record *record = record_new(clock_realtime());
	record->pid = process.pid;
	record->uid = text_field_number(process.status, "Uid:");
	record->signal = signal_parse("SEGV");
	process_read_names(&process, &record->process);
	process_read_cgroup(&process, &record->cgroup);
	pod_find_names(config->settings.kubelet_logs, &record->cgroup, &record->pod);
	AUTO(reader_close) struct reader reader = READER_NEW;
	record->identity = identity_of_process(&process, &record->process, &record->cgroup, &record->pod, &reader);

	struct core_limits limits = { .soft_bytes = UNLIMITED, .hard_bytes = UNLIMITED };
	process_read_core_limits(&process, &limits);
	maps_add_details(&process.maps, process.dir_fd);
	if (!doctor_core_limit(diagnosis, limits) || !check_dumpable(diagnosis, &process))
		return NULL;
	return predict(diagnosis, config, &process, record, limits);
}
