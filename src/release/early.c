/*
 * The early release. A read of /proc/PID/mem holds a reference to the address space until it returns. So a thread reads
 * one byte into a page whose fault nobody answers, and stays parked there while the process exits. No kernel document
 * promises this, which is why the parking is confirmed. If it failed all the same, the later reads would fail too.
 */
#include "release/early.h"

#include <linux/capability.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "process/state.h"
#include "release/claims.h"

#define MAX_SMALL_BYTES (16 * MIB)
#define PARKING_TIMEOUT_USEC SEC
#define OWN_OOM_SCORE "/proc/self/oom_score_adj"

static bool can_read(const struct process *process, uint64_t address)
{
	char byte;
	return pread_exact(process->mem_fd, &byte, 1, address) >= 0;
}

/*
 * A page whose read will later show whether the memory has been wiped. The stack's lowest nearly always is untouched.
 * Any other will do, since wiping makes it so. It is not read now, which would map it: its neighbour shows that it can.
 */
static uint64_t find_untouched_page(const struct process *process)
{
	uint64_t fallback = 0;
	for (size_t i = process->maps.count; i-- > 0;) {
		const struct mapping *mapping = &process->maps.items[i];
		enum page_state states[2];
		if (mapping->backing != BACKING_ANONYMOUS || !mapping->writable || !mapping->readable ||
		    range_bytes(mapping->memory) < 2 * page_bytes() ||
		    page_states_read(process, mapping->memory.start, 2, states) < 0)
			continue;

		if (states[0] == PAGE_PRIVATE)
			fallback = mapping->memory.start;
		if (states[0] == PAGE_ABSENT && states[1] == PAGE_ABSENT &&
		    can_read(process, mapping->memory.start + page_bytes()))
			return mapping->memory.start;
	}
	return fallback;
}

static enum hold_reason prepare(struct early *early, const struct core_facts *core)
{
	enum hold_reason reason = room_check(&early->permit->limits, early->store, early->core_bytes).reason;
	if (reason != HOLD_NONE)
		return reason;
	if (!core->architecture->can_release_early)
		return HOLD_ARCHITECTURE;
	if (!exit_pages_save(&early->saved, early->process, core))
		return HOLD_PAGES_NOT_SAVED;

	early->untouched_address = find_untouched_page(early->process);
	if (early->untouched_address == 0)
		return HOLD_NO_PRIVATE_MEMORY;
	return HOLD_NONE;
}

bool early_prepare(struct early *early, const struct core_facts *core)
{
	early->refusal = prepare(early, core);
	if (early->refusal != HOLD_NONE)
		leases_end(&early->permit->leases);
	return early->refusal == HOLD_NONE;
}

enum early_part early_part_of(const struct early *early, const struct mapping *mapping)
{
	const struct lease *lease = leases_find(&early->permit->leases, mapping->memory.start);
	if (lease && early->released && !lease->bytes)
		return PART_LOST;
	if (lease)
		return PART_LARGE;
	if (mapping->backing != BACKING_ANONYMOUS)
		return PART_CHANGING;
	if (range_bytes(mapping->memory) <= MAX_SMALL_BYTES)
		return PART_SMALL;
	return PART_LARGE;
}

static void *stay_parked(void *argument)
{
	const struct early *early = argument;
	uint64_t address = early->untouched_address;
	if (early->saved.pages.count > 0)
		address = early->saved.pages.items[0].start; /* reading the untouched page would map it */
	pread_full(early->process->mem_fd, early->parking_page, 1, address);
	return NULL;
}

static bool park(struct early *early)
{
	void *page = mmap(NULL, page_bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page == MAP_FAILED)
		return false;
	early->parking_page = page;

	early->fault_fd = syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK);
	struct uffdio_register registration = {
		.range = { .start = (uintptr_t)page, .len = page_bytes() },
		.mode = UFFDIO_REGISTER_MODE_MISSING,
	};
	if (ioctl(early->fault_fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }) < 0 ||
	    ioctl(early->fault_fd, UFFDIO_REGISTER, &registration) < 0)
		return false;
	if (thread_start(&early->parked, stay_parked, early) < 0)
		return false;
	early->has_parked = true;

	struct uffd_msg message;
	return fd_wait(early->fault_fd, POLLIN, clock_deadline(PARKING_TIMEOUT_USEC)) >= 0 &&
	       read(early->fault_fd, &message, sizeof(message)) == sizeof(message) &&
	       message.event == UFFD_EVENT_PAGEFAULT;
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

/* The parked read then ends, and the kernel frees the address space. */
static void unpark(void *context)
{
	struct early *early = context;
	/* Once the reaper has been at an address space, every new fault in it fails. A passing failure does not repeat.
	 */
	if (early->fault_fd >= 0 && !can_read(early->process, early->untouched_address))
		early->was_wiped = !can_read(early->process, early->untouched_address);
	fd_close(&early->fault_fd);
}

static enum hold_reason get_ready(struct early *early, const struct intake *intake)
{
	enum hold_reason reason = room_claim(&early->permit->limits, early->store, early->core_bytes);
	if (reason != HOLD_NONE)
		return reason;

	early->watch = (struct room_watch){ .limits = &early->permit->limits, .give_up = unpark, .context = early };
	if (!park(early) || room_watch_start(&early->watch) < 0)
		return HOLD_NOT_PARKED;
	if (!shield_from_oom_reaper(early))
		return HOLD_NOT_SHIELDED;
	if (!intake_is_held(intake) || process_check_dumping(early->process) < 0)
		return HOLD_DUMP_ABORTED;
	return HOLD_NONE;
}

static void free_address_space(struct early *early)
{
	room_watch_stop(&early->watch);
	unpark(early);
	if (TAKE(early->has_parked, false))
		pthread_join(early->parked, NULL);
	if (early->parking_page)
		munmap(TAKE(early->parking_page, NULL), page_bytes());
	if (early->store)
		claims_release(early->store);
}

void early_release(struct early *early, struct intake *intake)
{
	assert(early->permit->refusal == HOLD_NONE && early->untouched_address != 0);
	early->refusal = get_ready(early, intake);
	if (early->refusal != HOLD_NONE) {
		free_address_space(early);
		leases_end(&early->permit->leases);
		return;
	}

	/*
	 * The OOM killer does not count the old memory as the handler's. Should the machine run out before the watch
	 * can act, this makes it choose the handler all the same, whose death frees that memory.
	 */
	early->own_oom_score = read_line_at(AT_FDCWD, OWN_OOM_SCORE);
	write_text_at(AT_FDCWD, OWN_OOM_SCORE, "1000");
	early->earlier_oom_kills = machine_count_oom_kills();
	early->released = true;
	intake_release(intake);
	leases_fetch(&early->permit->leases, early->process);
}

int early_read(const struct early *early, struct page_run run, uint8_t *buffer)
{
	const struct lease *lease = leases_find(&early->permit->leases, run.memory.start);
	if (lease) {
		assert(lease->bytes && run.memory.end <= lease->memory.end);
		memcpy(buffer, lease->bytes + (run.memory.start - lease->memory.start), range_bytes(run.memory));
		return 0;
	}

	int r = memory_read_run(early->process, run, false, buffer);
	exit_pages_restore(&early->saved, run.memory, buffer);
	return r;
}

bool early_has_given_up(const struct early *early)
{
	return early->released && early->watch.ran_short;
}

void early_finish(struct early *early)
{
	free_address_space(early);
	if (early->released)
		early->oom_kills = sub_or_zero(machine_count_oom_kills(), early->earlier_oom_kills);

	AUTO_FREE char *score = TAKE(early->own_oom_score, NULL);
	if (score)
		write_text_at(AT_FDCWD, OWN_OOM_SCORE, score);
	exit_pages_free(&early->saved);
}
