/*
 * The early release. A read of /proc/PID/mem holds a reference to the address space until it returns. So a thread reads
 * one byte into a page whose fault nobody answers, and stays parked there while the process exits. No kernel document
 * promises this, which is why the parking is confirmed. If it failed all the same, the later reads would fail too.
 */
#include "transfer/early.h"

#include <linux/capability.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "store/memory_claims.h"

#define MAX_SAVED_BYTES (16 * MIB)
/* No thread's id lies further above its thread pointer. Beyond that, the next thread's stack may begin. */
#define THREAD_ID_REACH_BYTES (2 * KIB)
#define ROBUST_LIST_LIMIT 2048 /* the kernel's own */
/* The lowest bit of a pointer in a robust list marks priority inheritance. */
#define ROBUST_POINTER_MASK (~UINT64_C(1))
#define PARKING_TIMEOUT_USEC SEC
#define OWN_OOM_SCORE "/proc/self/oom_score_adj"

static void mark_page(struct early *early, uint64_t address)
{
	uint64_t page = address / page_bytes() * page_bytes();
	const struct mapping *mapping = maps_find(&early->process->maps, page);
	bool is_repeat = early->saved.count > 0 && early->saved.items[early->saved.count - 1].start == page;
	if (mapping && mapping->backing == BACKING_ANONYMOUS && !is_repeat)
		ranges_add(&early->saved, (struct range){ .start = page, .end = page + page_bytes() });
}

/* 1 if it was read; 0 for a pointer to nowhere, at which the kernel's own walk ends too; or -errno. */
static int follow_pointer(const struct process *process, uint64_t address, void *ret, size_t length)
{
	if (address > INT64_MAX - length)
		return 0;
	struct page_run run = { .memory = { .start = address, .end = address + length }, .kind = PAGES_RESIDENT };
	int r = memory_read_run(process, run, false, ret);
	if (r == -EIO)
		return 0;
	if (r < 0)
		return r;
	return 1;
}

/* The exit marks each robust mutex that the thread holds as abandoned. */
static bool mark_robust_mutexes(struct early *early, pid_t tid)
{
	struct {
		uint64_t first, word_offset, pending;
	} list = { 0 };
	uint64_t head = 0;
	size_t length;
	if (syscall(SYS_get_robust_list, tid, &head, &length) < 0)
		return errno == ESRCH;
	if (head == 0)
		return true;
	int r = follow_pointer(early->process, head, &list, sizeof(list));
	if (r <= 0)
		return r == 0;

	if (list.pending)
		mark_page(early, (list.pending & ROBUST_POINTER_MASK) + list.word_offset);
	uint64_t entry = list.first & ROBUST_POINTER_MASK;
	for (int i = 0; r > 0 && i < ROBUST_LIST_LIMIT && entry != head; i++) {
		mark_page(early, entry + list.word_offset);
		r = follow_pointer(early->process, entry, &entry, sizeof(entry));
		entry &= ROBUST_POINTER_MASK;
	}
	return r >= 0 && early->saved.count <= MAX_SAVED_BYTES / page_bytes();
}

static bool save_pages(struct early *early, const struct core_origin *origin)
{
	/* The exit clears the thread's id in its control block. */
	FOREACH_N(thread, origin->notes->threads, origin->notes->thread_count) {
		struct range block = thread_control_block(origin->head->architecture, thread->thread_pointer);
		block.end = MIN(block.end, add_or_max(thread->thread_pointer, THREAD_ID_REACH_BYTES));
		mark_page(early, block.start);
		mark_page(early, sub_or_zero(block.end, 1));
	}

	AUTO_DIR DIR *tasks = dir_open(early->process->dir_fd, "task");
	if (!tasks)
		return false;
	for (const char *name; (name = dir_next(tasks));)
		if (!mark_robust_mutexes(early, strtol(name, NULL, 10)))
			return false;
	ranges_normalize(&early->saved);
	if (ranges_bytes(&early->saved) > MAX_SAVED_BYTES)
		return false;

	early->saved_data = must(calloc(early->saved.count + 1, page_bytes()));
	for (size_t i = 0; i < early->saved.count; i++) {
		struct page_run page = { .memory = early->saved.items[i], .kind = PAGES_ON_DEMAND };
		if (memory_read_run(early->process, page, false, early->saved_data + i * page_bytes()) < 0)
			return false;
	}
	return true;
}

/* The stack's lowest page nearly always is untouched. Any anonymous page will do otherwise: wiping makes it so. */
static uint64_t find_untouched_page(const struct process *process)
{
	uint64_t fallback = 0;
	for (size_t i = process->maps.count; i-- > 0;) {
		const struct mapping *mapping = &process->maps.items[i];
		if (mapping->backing != BACKING_ANONYMOUS || !mapping->writable || !mapping->readable)
			continue;

		enum page_state state = PAGE_PRIVATE;
		if (page_states_read(process, mapping->memory.start, 1, &state) >= 0 && state == PAGE_ABSENT)
			return mapping->memory.start;
		fallback = mapping->memory.start;
	}
	return fallback;
}

bool early_prepare(struct early *early, const struct core_origin *origin, const struct store *store)
{
	early->process = origin->process;
	early->permit = origin->early;
	early->store = store;
	early->refusal = early_room_check(early->permit, store);
	if (early->refusal != HOLD_NONE)
		return false;

	early->untouched_address = find_untouched_page(origin->process);
	if (!origin->head->architecture->can_release_early)
		early->refusal = HOLD_ARCHITECTURE;
	else if (!save_pages(early, origin))
		early->refusal = HOLD_PAGES_NOT_SAVED;
	else if (early->untouched_address == 0)
		early->refusal = HOLD_NO_PRIVATE_MEMORY;
	return early->refusal == HOLD_NONE;
}

static void *stay_parked(void *argument)
{
	const struct early *early = argument;
	uint64_t address = early->untouched_address;
	if (early->saved.count > 0)
		address = early->saved.items[0].start; /* reading the untouched page would map it */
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
	fd_close(&early->fault_fd);
}

static enum hold_reason get_ready(struct early *early, const struct intake *intake)
{
	enum hold_reason reason = early_room_claim(early->permit, early->store);
	if (reason != HOLD_NONE)
		return reason;

	early->watch = (struct room_watch){ .permit = early->permit, .give_up = unpark, .context = early };
	if (!park(early) || room_watch_start(&early->watch) < 0)
		return HOLD_NOT_PARKED;
	if (!shield_from_oom_reaper(early))
		return HOLD_NOT_SHIELDED;
	if (!intake_is_held(intake) || !process_is_still_dumping(early->process))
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
		memory_claims_release(early->store);
}

void early_release(struct early *early, struct intake *intake)
{
	early->refusal = get_ready(early, intake);
	if (early->refusal != HOLD_NONE) {
		free_address_space(early);
		return;
	}

	/*
	 * The OOM killer does not count the old memory as the handler's. Should the machine run out before the watch
	 * can act, this makes it choose the handler all the same, whose death frees that memory.
	 */
	early->own_oom_score = read_line_at(AT_FDCWD, OWN_OOM_SCORE);
	write_text_at(AT_FDCWD, OWN_OOM_SCORE, "1000");
	early->released = true;
	intake_release(intake);
}

void early_restore(const struct early *early, struct range memory, uint8_t *buffer)
{
	const struct range *pages = early->saved.items;
	size_t i = range_search(pages, early->saved.count, sizeof(*pages), memory.start);
	for (; i < early->saved.count && pages[i].start < memory.end; i++) {
		struct range part = range_overlap(pages[i], memory);
		memcpy(buffer + (part.start - memory.start),
		       early->saved_data + i * page_bytes() + (part.start - pages[i].start), range_bytes(part));
	}
}

bool early_has_given_up(const struct early *early)
{
	return early->released && early->watch.ran_short;
}

/* Once the reaper has been at an address space, every new fault in it fails. A passing failure does not repeat. */
static bool was_wiped(const struct early *early)
{
	char byte;
	for (int attempt = 0; attempt < 2; attempt++)
		if (pread_exact(early->process->mem_fd, &byte, 1, early->untouched_address) >= 0)
			return false;
	return true;
}

static enum stop judge_memory(const struct early *early)
{
	if (!early->released)
		return STOP_NONE;
	if (early_has_given_up(early))
		return STOP_MEMORY_GIVEN_UP;
	if (was_wiped(early))
		return STOP_MEMORY_WIPED;
	if (!early_permit_files_are_unchanged(early->permit))
		return STOP_FILE_CHANGED;
	return STOP_NONE;
}

enum stop early_finish(struct early *early)
{
	room_watch_stop(&early->watch);
	enum stop stop = judge_memory(early);
	free_address_space(early);

	AUTO_FREE char *score = TAKE(early->own_oom_score, NULL);
	if (score)
		write_text_at(AT_FDCWD, OWN_OOM_SCORE, score);
	ranges_free(&early->saved);
	free(TAKE(early->saved_data, NULL));
	return stop;
}
