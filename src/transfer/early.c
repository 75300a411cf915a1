/*
 * Release=early. A read of /proc/PID/mem holds a reference to the address space until it returns. So a thread reads one
 * byte into a page whose fault nobody answers, and stays parked there while the process exits. No kernel document
 * promises this, which is why the setting is experimental, and why the parking is confirmed.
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

#define MAX_SAVED_BYTES (16 * MIB)
#define ROBUST_LIST_LIMIT 2048 /* the kernel's own */
/* The lowest bit of a pointer in a robust list marks priority inheritance. */
#define ROBUST_POINTER_MASK (~UINT64_C(1))
#define PARKING_TIMEOUT_USEC SEC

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

static bool save_pages(struct early *early, const struct core_notes *notes)
{
	/* The exit clears the thread's id in its control block. */
	FOREACH_N(thread, notes->threads, notes->thread_count) {
		mark_page(early, thread->thread_pointer);
		mark_page(early, thread->thread_pointer + 2 * KIB);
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

bool early_prepare(struct early *early, const struct core_origin *origin)
{
	early->process = origin->process;
	early->oom_score_fd = origin->early->oom_score_fd;
	early->untouched_address = find_untouched_page(origin->process);

	if (!origin->head->architecture->can_release_early)
		early->refusal = "it is not an x86-64 process";
	else if (!save_pages(early, origin->notes))
		early->refusal = "the pages of its threads and robust mutexes could not be saved";
	else if (early->untouched_address == 0)
		early->refusal = "it has no private memory";
	return !early->refusal;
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
	int r = write_all(early->oom_score_fd, "-1000", strlen("-1000"));
	early->oom_unshielded = r == -EACCES && prctl(PR_CAPBSET_READ, CAP_SYS_RESOURCE) == 0;
	return r >= 0 || early->oom_unshielded;
}

void early_release(struct early *early, struct intake *intake)
{
	if (!park(early))
		early->refusal = "this kernel does not let its memory be kept";
	else if (!shield_from_oom_reaper(early))
		early->refusal = "its memory could not be shielded from the OOM reaper";
	else if (!intake_is_held(intake) || !process_is_still_dumping(early->process))
		early->refusal = "the kernel gave up its dump";

	early->released = !early->refusal;
	if (early->released)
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

bool early_was_wiped(const struct early *early)
{
	if (!early->released)
		return false;

	/* Once the reaper has been at an address space, every new fault in it fails. A passing failure does not repeat.
	 */
	char byte;
	for (int attempt = 0; attempt < 2; attempt++)
		if (pread_exact(early->process->mem_fd, &byte, 1, early->untouched_address) >= 0)
			return false;
	return true;
}

void early_end(struct early *early)
{
	fd_close(&early->fault_fd);
	if (early->has_parked)
		pthread_join(early->parked, NULL);
	if (early->parking_page)
		munmap(early->parking_page, page_bytes());
	ranges_free(&early->saved);
	free(early->saved_data);
	*early = EARLY_NONE;
}
