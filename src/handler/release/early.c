/* The three ways to take a process's memory, and reading it afterwards. */
#include "handler/release/early.h"

#include "base/clock.h"
#include "base/io.h"
#include "handler/release/exit_pages.h"
#include "process/state.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>

/* The handler's buffers take as much, without a claim. */
#define MAX_UNCLAIMED_BYTES (4 * MIB)
/* Captures that find no room still need that. So a copy leaves three times its size for them, up to this. */
#define MAX_LEFT_FOR_OTHERS_BYTES (48 * MIB)
#define STREAM_STEP_BYTES (4 * MIB)
#define MAX_EXIT_USEC (500 * MSEC)
#define MAX_QUICK_EXIT_USEC (20 * MSEC)
#define OWN_OOM_SCORE "/proc/self/oom_score_adj"

/* Only private anonymous memory stays as it is once the process has gone. NULL for a mapping that is read in place. */
static struct saved *saved_for(const struct early *early, const struct mapping *mapping, enum early_way way)
{
	if (way == EARLY_NOT || (way == EARLY_RELEASED && mapping->backing == BACKING_ANONYMOUS))
		return NULL;
	if (way == EARLY_RELEASED && leases_find(&early->permit->leases, mapping->memory.start))
		return (struct saved *)&early->leased;
	return (struct saved *)&early->saved;
}

static int list_memory(struct early *early, enum early_way way)
{
	FOREACH_SEGMENT(segment, early->core) {
		const struct mapping *mapping = maps_find_exactly(&early->process->maps, segment->memory);
		if (!mapping || !saved_for(early, mapping, way))
			continue;
		int r = saved_add_mapping(saved_for(early, mapping, way), early->process, mapping,
		                          segment_dumped(segment));
		if (r < 0)
			return r;
	}
	return 0;
}

static void give_up(void *context)
{
	struct early *early = context;
	parking_leave(&early->parking);
	saved_drop(&early->saved);
	saved_drop(&early->leased);
	if (early->way == EARLY_STREAM)
		file_resize(early->intake->start_fd, 0);
}

static int start_watch(struct early *early)
{
	/* room.c says why. */
	early->own_oom_score = read_line_at(AT_FDCWD, OWN_OOM_SCORE);
	write_text_at(AT_FDCWD, OWN_OOM_SCORE, "1000");
	early->earlier_oom_kills = machine_count_oom_kills();

	early->watch = (struct room_watch){ .limits = early->need.limits, .give_up = give_up, .context = early };
	return room_watch_start(&early->watch);
}

static void free_memory(struct early *early)
{
	room_watch_stop(&early->watch);
	parking_end(&early->parking);
	saved_free(&early->saved);
	saved_free(&early->leased);
	if (early->way == EARLY_STREAM)
		file_resize(early->intake->start_fd, 0);
	limits_close(&early->own_limits);
	fd_close(&early->claims_fd);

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

/* A core on tmpfs is memory too, and counts as the storer's. */
static uint64_t stored_in_memory_bytes(const struct early *early)
{
	if (early->need.store.is_in_memory)
		return early->need.core_bytes;
	return 0;
}

static enum hold_reason prepare_release(struct early *early)
{
	struct limits *limits = &early->permit->limits;
	early->need.limits = limits;
	if (early->permit->refusal != HOLD_NONE)
		return early->permit->refusal;
	enum hold_reason reason = room_check(early->need).reason;
	if (reason != HOLD_NONE)
		return reason;
	if (!early->core->architecture->can_release_early)
		return HOLD_ARCHITECTURE;
	if (!exit_pages_add(&early->saved, early->process, early->core))
		return HOLD_PAGES_NOT_SAVED;
	if (!parking_prepare(&early->parking, early->process))
		return HOLD_NO_PRIVATE_MEMORY;
	if (list_memory(early, EARLY_RELEASED) < 0)
		return HOLD_NOT_TAKEN;

	uint64_t own_bytes = early->saved.total_bytes + stored_in_memory_bytes(early);
	if (own_bytes > MAX_UNCLAIMED_BYTES && limits_add_own(limits, own_bytes) < 0)
		return HOLD_ROOM_UNKNOWN;
	return room_claim(early->need, &early->claims_fd);
}

static enum hold_reason get_ready(struct early *early)
{
	int r = parking_start(&early->parking, process_auxv(early->process, AT_EXECFN));
	if (r == -EACCES || r == -EPERM)
		return HOLD_USERFAULTFD_DENIED;
	if (r < 0 || start_watch(early) < 0)
		return HOLD_NOT_PARKED;

	/* Once this has passed, the core is safe even if the kernel gives up its dump. */
	r = saved_fill(&early->saved, early->process, early->intake);
	if (early->watch.ran_short)
		return HOLD_RAN_SHORT;
	if (r == -ESRCH)
		return HOLD_DUMP_ABORTED;
	if (r < 0)
		return HOLD_NOT_TAKEN;
	if (!shield_from_oom_reaper(early) && intake_is_held(early->intake))
		return HOLD_NOT_SHIELDED;
	return HOLD_NONE;
}

/* The process's exit makes room for its successor. That may start larger, and so a copy claims a quarter more. */
static uint64_t copy_limit_bytes(const struct early *early)
{
	return add_or_max(early->need.core_bytes, early->need.core_bytes / 4);
}

static bool claim_room_for_copy(struct early *early)
{
	early->need.limits = &early->own_limits;
	if (limits_add_own(&early->own_limits, add_or_max(copy_limit_bytes(early), stored_in_memory_bytes(early))) < 0)
		return false;
	FOREACH_N(limit, early->own_limits.items, early->own_limits.count)
		if (limit->kind == LIMIT_CGROUP)
			limit->needed_bytes += 3 * MIN(early->need.core_bytes, MAX_LEFT_FOR_OTHERS_BYTES / 3);
	return room_claim(early->need, &early->claims_fd) == HOLD_NONE && start_watch(early) >= 0;
}

static bool copy_all(struct early *early)
{
	if (!claim_room_for_copy(early) || list_memory(early, EARLY_COPIED) < 0 ||
	    early->saved.total_bytes > copy_limit_bytes(early))
		return false;

	/* If the process went meanwhile, what has been read is all that there will ever be. */
	int r = saved_fill(&early->saved, early->process, early->intake);
	return (r == 0 || r == -ESRCH) && early->saved.count > 0 && !early->watch.ran_short;
}

static struct room_need need_of(const struct plan *plan)
{
	return (struct room_need){ .store = store_place_find(plan->situation.settings),
		                   .core_bytes = plan->needed_bytes };
}

void early_take_memory(struct early *early, const struct plan *plan)
{
	early->need = need_of(plan);
	early->refusal = prepare_release(early);
	if (early->refusal == HOLD_NONE)
		early->refusal = get_ready(early);
	if (early->refusal == HOLD_NONE) {
		early->way = EARLY_RELEASED;
		return;
	}

	free_memory(early);
	permit_close(early->permit);
	if (copy_all(early))
		early->way = EARLY_COPIED;
	else
		free_memory(early);
}

/* If it has to stop, the process waits for the rest, and what is in memory by then is stored first. */
void early_take_stream(struct early *early, const struct plan *plan)
{
	struct intake *intake = early->intake;
	early->need = need_of(plan);
	if (claim_room_for_copy(early)) {
		intake_enlarge_buffer(intake);
		while (!early->watch.ran_short && file_disk_bytes(intake->start_fd, "") <= copy_limit_bytes(early) &&
		       intake_read_start(intake, intake->start_bytes + STREAM_STEP_BYTES, UNLIMITED))
			continue;
	}
	if (intake->is_whole && !early->watch.ran_short)
		early->way = EARLY_STREAM;
	else
		free_memory(early);
}

void early_go_on(struct early *early)
{
	/*
	 * The process keeps its ports until it has ended, and our work would take CPUs from that. After an early
	 * release the wait is short, since the leases make other programs wait.
	 */
	process_wait_for_exit(early->process,
	                      clock_deadline(early->way == EARLY_RELEASED ? MAX_QUICK_EXIT_USEC : MAX_EXIT_USEC));
	if (early->way != EARLY_RELEASED)
		return;
	saved_fill(&early->leased, early->process, NULL);
	leases_end(&early->permit->leases);
}

/* The check counts our own claim as taken. */
bool early_has_room_to_spare(const struct early *early)
{
	return early->way == EARLY_RELEASED && room_check(early->need).reason == HOLD_NONE;
}

int early_next_run(const struct early *early, struct page_walk *walk, struct page_run *ret)
{
	const struct saved *saved = saved_for(early, walk->mapping, early->way);
	if (!saved)
		return page_walk_next(walk, ret);

	struct range left = walk->left;
	*ret = (struct page_run){ .memory = saved_find(saved, left, &(const uint8_t *){ NULL }) };
	walk->left.start = ret->memory.end;
	if (range_bytes(ret->memory) > 0)
		return 1;
	if (range_bytes(left) == 0 || left.end <= (saved->cut_address ?: UNLIMITED))
		return 0;
	return -ESRCH;
}

static void mark_missing(struct early *early, uint8_t *buffer, size_t length, int error)
{
	for (size_t i = 0; i < length; i++)
		buffer[i] = MISSING_MARK[i % strlen(MISSING_MARK)];
	early->marked_bytes += length;
	early->read_error = error;
}

static int read_address_space(struct early *early, struct page_run run, uint8_t *buffer)
{
	if (range_bytes(run.memory) == 0)
		return 0;
	int r = memory_read_run(early->process, run, early->way == EARLY_NOT, buffer);
	if (r >= 0 || r == -ESRCH || early->way == EARLY_NOT)
		return r;

	for (uint64_t at = 0; at < range_bytes(run.memory); at += page_bytes()) {
		struct page_run page = run;
		page.memory = range_overlap(run.memory, (struct range){ .start = run.memory.start + at,
		                                                        .end = run.memory.start + at + page_bytes() });
		r = memory_read_run(early->process, page, false, buffer + at);
		if (r == -ESRCH)
			return r;
		if (r < 0)
			mark_missing(early, buffer + at, range_bytes(page.memory), r);
	}
	return 0;
}

int early_read(struct early *early, struct page_run run, uint8_t *buffer)
{
	const struct saved *saved = &early->saved;
	const struct lease *lease = leases_find(&early->permit->leases, run.memory.start);
	if (lease && early->way == EARLY_RELEASED && lease->is_lost) {
		mark_missing(early, buffer, range_bytes(run.memory), -ESTALE);
		return 0;
	}
	if (lease && early->way == EARLY_RELEASED)
		saved = &early->leased;

	/* What has been saved lies over the address space. */
	while (range_bytes(run.memory) > 0) {
		const uint8_t *bytes = NULL;
		struct range part = saved_find(saved, run.memory, &bytes);
		struct page_run before = { .memory = { .start = run.memory.start, .end = part.start },
			                   .kind = run.kind };
		int r = read_address_space(early, before, buffer);
		if (r < 0)
			return r;
		buffer += range_bytes(before.memory);
		if (bytes)
			buffer = mempcpy(buffer, bytes, range_bytes(part));
		run.memory.start = part.end;
	}
	return 0;
}

/*
 * A SIGKILL can abort the dump of a held process at any moment, and its exit then changes and frees its memory. The
 * memory of one that has gone can be given up at any moment.
 */
enum stop early_check(const struct early *early)
{
	if (early->way != EARLY_NOT && early->watch.ran_short)
		return STOP_MEMORY_GIVEN_UP;
	if (early->way != EARLY_NOT)
		return STOP_NONE;

	int r = process_check_dumping(early->process);
	if (!intake_is_held(early->intake))
		r = -ESRCH;
	if (intake_expiry(early->intake) != STOP_NONE || r >= 0)
		return intake_expiry(early->intake);
	if (r == -ESRCH)
		return STOP_DUMP_ABORTED;
	return STOP_MEMORY_UNREADABLE; /* the stream needs no such check */
}

bool early_finish(struct early *early)
{
	if (early->way == EARLY_NOT)
		return true;
	free_memory(early);
	early->oom_kills = sub_or_zero(machine_count_oom_kills(), early->earlier_oom_kills);
	return early->way != EARLY_RELEASED || !early->parking.was_wiped;
}
