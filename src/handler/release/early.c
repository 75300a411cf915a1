/* The two ways to let a process go before its core is written, and reading its memory afterwards. */
#include "handler/release/early.h"

#include <linux/capability.h>
#include <sys/prctl.h>

#include "base/io.h"
#include "handler/release/claims.h"
#include "process/state.h"

#define MAX_SMALL_BYTES (16 * MIB)
/* The handler's buffers take as much, without a claim. */
#define MAX_UNCLAIMED_BYTES (4 * MIB)
#define OWN_OOM_SCORE "/proc/self/oom_score_adj"

static const struct lease *find_lease(const struct early *early, uint64_t address)
{
	if (early->way == EARLY_COPIED)
		return NULL;
	return leases_find(&early->permit->leases, address);
}

/* Only private anonymous memory and leased files stay as they are once the process has gone. */
static bool needs_taking(const struct early *early, const struct mapping *mapping, enum early_way way)
{
	if (way == EARLY_COPIED)
		return true;
	return mapping->backing != BACKING_ANONYMOUS && !find_lease(early, mapping->memory.start);
}

static int list_memory(struct early *early, enum early_way way)
{
	FOREACH_SEGMENT(segment, early->core)
	{
		const struct mapping *mapping = maps_find_exactly(&early->process->maps, segment->memory);
		if (!mapping || !needs_taking(early, mapping, way))
			continue;
		int r = taken_add(&early->taken, early->process, mapping, segment_dumped(segment));
		if (r < 0)
			return r;
	}
	return 0;
}

static void give_up(void *context)
{
	struct early *early = context;
	parking_leave(&early->parking);
	taken_drop(&early->taken);
}

static int start_watch(struct early *early, const struct limits *limits)
{
	/*
	 * Should the machine run out before the watch can act, this makes the OOM killer choose the handler, whose
	 * death frees the memory. It would not count an old address space as the handler's.
	 */
	early->own_oom_score = read_line_at(AT_FDCWD, OWN_OOM_SCORE);
	write_text_at(AT_FDCWD, OWN_OOM_SCORE, "1000");
	early->earlier_oom_kills = machine_count_oom_kills();

	early->watch = (struct room_watch){ .limits = limits, .give_up = give_up, .context = early };
	return room_watch_start(&early->watch);
}

static void free_memory(struct early *early)
{
	room_watch_stop(&early->watch);
	parking_end(&early->parking);
	taken_free(&early->taken);
	exit_pages_free(&early->saved);
	limits_close(&early->own_limits);
	claims_release(early->store);

	AUTO_FREE char *score = TAKE(early->own_oom_score, NULL);
	if (score)
		write_text_at(AT_FDCWD, OWN_OOM_SCORE, score);
}

/*
 * Should the process be picked as an OOM victim in the moment before it exits, the reaper would wipe its memory. Some
 * machines deny CAP_SYS_RESOURCE to every program, so that nothing can be shielded. There the check at the end has to
 * do alone: such a core is then lost, but never wrong, and the record says so.
 */
static bool shield_from_oom_reaper(struct early *early)
{
	int r = write_all(early->permit->oom_score_fd, "-1000", strlen("-1000"));
	early->oom_unshielded = r == -EACCES && prctl(PR_CAPBSET_READ, CAP_SYS_RESOURCE) == 0;
	return r >= 0 || early->oom_unshielded;
}

static enum hold_reason prepare_release(struct early *early, uint64_t store_bytes)
{
	struct limits *limits = &early->permit->limits;
	if (early->permit->refusal != HOLD_NONE)
		return early->permit->refusal;
	enum hold_reason reason = room_check(limits, early->store, store_bytes).reason;
	if (reason != HOLD_NONE)
		return reason;
	if (!early->core->architecture->can_release_early)
		return HOLD_ARCHITECTURE;
	if (!exit_pages_save(&early->saved, early->process, early->core))
		return HOLD_PAGES_NOT_SAVED;
	if (!parking_prepare(&early->parking, early->process))
		return HOLD_NO_PRIVATE_MEMORY;
	if (list_memory(early, EARLY_RELEASED) < 0)
		return HOLD_NOT_TAKEN;

	if (early->taken.total_bytes > MAX_UNCLAIMED_BYTES && limits_add_own(limits, early->taken.total_bytes) < 0)
		return HOLD_ROOM_UNKNOWN;
	return room_claim(limits, early->store, store_bytes);
}

static enum hold_reason get_ready(struct early *early)
{
	uint64_t touched_address = 0;
	if (early->saved.pages.count > 0)
		touched_address = early->saved.pages.items[0].start;
	int r = parking_start(&early->parking, touched_address);
	if (r == -EACCES || r == -EPERM)
		return HOLD_USERFAULTFD_DENIED;
	if (r < 0 || start_watch(early, &early->permit->limits) < 0)
		return HOLD_NOT_PARKED;

	r = taken_fill(&early->taken, early->process, early->intake);
	if (early->watch.ran_short)
		return HOLD_RAN_SHORT;
	if (r < 0 && r != -ESRCH)
		return HOLD_NOT_TAKEN;
	if (r == 0 && !shield_from_oom_reaper(early))
		return HOLD_NOT_SHIELDED;
	if (r < 0 || !intake_is_held(early->intake) || process_check_dumping(early->process) < 0)
		return HOLD_DUMP_ABORTED;
	return HOLD_NONE;
}

bool early_release(struct early *early, uint64_t store_bytes)
{
	early->refusal = prepare_release(early, store_bytes);
	if (early->refusal == HOLD_NONE)
		early->refusal = get_ready(early);
	if (early->refusal != HOLD_NONE) {
		free_memory(early);
		leases_end(&early->permit->leases);
		return false;
	}

	early->way = EARLY_RELEASED;
	intake_release(early->intake);
	leases_fetch(&early->permit->leases, early->process);
	return true;
}

/* The process's exit makes room for its successor. That may start larger, and so the claim has a quarter more. */
static bool take_all(struct early *early, uint64_t touched_bytes)
{
	uint64_t claimed_bytes = add_or_max(touched_bytes, touched_bytes / 4);
	if (limits_add_own(&early->own_limits, claimed_bytes) < 0)
		return false;
	early->had_no_room = room_claim(&early->own_limits, early->store, 0) != HOLD_NONE;
	if (early->had_no_room)
		return false;
	if (list_memory(early, EARLY_COPIED) < 0 || early->taken.total_bytes > claimed_bytes ||
	    start_watch(early, &early->own_limits) < 0)
		return false;

	/* If the process went meanwhile, what has been read is all that there will ever be. */
	int r = taken_fill(&early->taken, early->process, early->intake);
	return (r == 0 || r == -ESRCH) && early->taken.good_bytes > 0 && !early->watch.ran_short;
}

void early_copy(struct early *early, uint64_t touched_bytes)
{
	if (take_all(early, touched_bytes))
		early->way = EARLY_COPIED;
	else
		free_memory(early);
}

enum early_part early_part_of(const struct early *early, const struct mapping *mapping)
{
	const struct lease *lease = find_lease(early, mapping->memory.start);
	if (lease && !lease->bytes)
		return PART_LOST;
	/* Of a copy that was cut short, the start is there, and not the small mappings. */
	if (early->taken.good_bytes < early->taken.total_bytes)
		return PART_SMALL;
	if (range_bytes(mapping->memory) <= MAX_SMALL_BYTES)
		return PART_SMALL;
	return PART_LARGE;
}

bool early_has_taken(const struct early *early, const struct mapping *mapping)
{
	return needs_taking(early, mapping, early->way);
}

int early_read(const struct early *early, struct page_run run, uint8_t *buffer)
{
	if (early_has_taken(early, maps_find(&early->process->maps, run.memory.start)))
		return taken_read(&early->taken, run.memory, buffer);

	const struct lease *lease = find_lease(early, run.memory.start);
	if (lease && !lease->bytes)
		return -ESTALE;
	if (lease) {
		assert(run.memory.end <= lease->memory.end);
		memcpy(buffer, lease->bytes + (run.memory.start - lease->memory.start), range_bytes(run.memory));
		return 0;
	}

	int r = memory_read_run(early->process, run, false, buffer);
	exit_pages_restore(&early->saved, run.memory, buffer);
	return r;
}

bool early_has_given_up(const struct early *early)
{
	return early->watch.ran_short;
}

bool early_finish(struct early *early)
{
	assert(early->way != EARLY_NOT);
	free_memory(early);
	early->oom_kills = sub_or_zero(machine_count_oom_kills(), early->earlier_oom_kills);
	return early->way == EARLY_COPIED || !early->parking.was_wiped;
}
