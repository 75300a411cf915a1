/*
 * Release=early. A read of /proc/PID/mem holds a reference to the address space until it returns. So a
 * thread reads one byte into a page whose fault nobody answers, and stays there. No kernel document
 * promises this, which is why the setting is experimental, and why the parking is confirmed.
 */
#include "capture/early.h"

#include <linux/capability.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/child.h"
#include "base/io.h"
#include "base/text.h"
#include "capture/guards.h"

#define MAX_SAVED_BYTES (16 * MIB)
#define ROBUST_LIST_LIMIT 2048 /* the kernel's own */
#define PARKING_PATIENCE_MSEC 1000

void early_check(struct early *early, const struct process *process)
{
	early->process = process;
	early->refusal = guards_check(process);
	early->oom_fd = open_at(process->dir_fd, "oom_score_adj", O_WRONLY, 0);
}

static void save_page(struct early *early, uint64_t address)
{
	uint64_t page = address / page_bytes() * page_bytes();
	const struct mapping *mapping = maps_find(&early->process->maps, page);
	bool is_repeat = early->saved.count > 0 && early->saved.items[early->saved.count - 1].start == page;
	if (mapping && mapping->backing == BACKING_ANONYMOUS && !is_repeat)
		ranges_add(&early->saved, (struct range){ page, page + page_bytes() });
}

/* 0 for a pointer to nowhere, at which the kernel's own walk ends too. */
static int follow(const struct process *process, void *ret, size_t length, uint64_t address)
{
	if (address > INT64_MAX - length)
		return 0;
	int r = memory_read_run(process, (struct page_run){ { address, address + length }, PAGES_RESIDENT }, false,
	                        ret);
	return r == -EIO ? 0 : r ?: 1;
}

/* The exit marks each robust mutex that the thread holds as abandoned. */
static int save_robust_mutexes(struct early *early, pid_t tid)
{
	struct {
		uint64_t first, word_offset, pending;
	} list;
	uint64_t head = 0;
	size_t length;
	if (syscall(SYS_get_robust_list, tid, &head, &length) < 0)
		return errno == ESRCH ? 0 : last_error();
	int r = head ? follow(early->process, &list, sizeof(list), head) : 0;
	if (r <= 0)
		return r;

	/* The lowest bit of a pointer marks priority inheritance. */
	if (list.pending)
		save_page(early, (list.pending & ~UINT64_C(1)) + list.word_offset);
	uint64_t entry = list.first;
	for (int i = 0; r > 0 && i < ROBUST_LIST_LIMIT && (entry &= ~UINT64_C(1)) != head; i++) {
		save_page(early, entry + list.word_offset);
		r = follow(early->process, &entry, sizeof(entry), entry);
	}
	return early->saved.count > MAX_SAVED_BYTES / page_bytes() ? -E2BIG : MIN(r, 0);
}

static int save_pages(struct early *early, const struct core_notes *notes)
{
	/* The exit clears the thread's id in its control block. */
	FOREACH_N(thread, notes->threads, notes->thread_count) {
		save_page(early, thread->thread_pointer);
		save_page(early, thread->thread_pointer + 2 * KIB);
	}

	AUTO_DIR DIR *tasks = dir_open(early->process->dir_fd, "task");
	int r = tasks ? 0 : -ESRCH;
	for (const char *name; r >= 0 && (name = dir_next(tasks));)
		r = save_robust_mutexes(early, strtol(name, NULL, 10));
	ranges_normalize(&early->saved);
	if (r < 0 || ranges_bytes(&early->saved) > MAX_SAVED_BYTES)
		return r ?: -E2BIG;

	early->saved_data = must(calloc(early->saved.count + 1, page_bytes()));
	for (size_t i = 0; i < early->saved.count && r >= 0; i++)
		r = memory_read_run(early->process, (struct page_run){ early->saved.items[i], PAGES_ON_DEMAND }, false,
		                    early->saved_data + i * page_bytes());
	return r;
}

/* The stack's lowest pages nearly always are. Any anonymous page will do otherwise: wiping makes it untouched. */
static uint64_t find_untouched(const struct process *process)
{
	uint64_t fallback = 0;
	for (size_t i = process->maps.count; i-- > 0;) {
		const struct mapping *mapping = &process->maps.items[i];
		if (mapping->backing != BACKING_ANONYMOUS || !mapping->writable || !mapping->readable)
			continue;

		struct page_walk walk = { process,
			                  mapping,
			                  { mapping->memory.start, mapping->memory.start + page_bytes() } };
		if (page_walk_next(&walk, &(struct page_run){ 0 }) == 0)
			return mapping->memory.start;
		fallback = mapping->memory.start;
	}
	return fallback;
}

void early_prepare(struct early *early, const struct core_head *head, const struct core_notes *notes)
{
	if (early->refusal)
		return;
	if (head->ehdr.e_machine != EM_X86_64 || head->word_bytes != 8)
		early->refusal = "it is not an x86-64 process";
	else if (save_pages(early, notes) < 0)
		early->refusal = "the pages of its threads and robust mutexes could not be saved";
	else if (!(early->untouched_address = find_untouched(early->process)))
		early->refusal = "it has no private memory";
}

static void *stay_parked(void *argument)
{
	const struct early *early = argument;
	uint64_t address = early->saved.count ? early->saved.items[0].start : early->untouched_address;
	pread_full(early->process->mem_fd, early->parking_page, 1, address);
	return NULL;
}

static bool park(struct early *early)
{
	early->parking_page = mmap(NULL, page_bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	early->fault_fd = syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK);
	struct uffdio_register page = { { (uintptr_t)early->parking_page, page_bytes() },
		                        UFFDIO_REGISTER_MODE_MISSING };
	if (early->parking_page == MAP_FAILED ||
	    ioctl(early->fault_fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }) < 0 ||
	    ioctl(early->fault_fd, UFFDIO_REGISTER, &page) < 0 || thread_start(&early->parked, stay_parked, early) < 0)
		return false;
	early->has_parked = true;

	struct uffd_msg message;
	return poll(&(struct pollfd){ .fd = early->fault_fd, .events = POLLIN }, 1, PARKING_PATIENCE_MSEC) > 0 &&
	       read(early->fault_fd, &message, sizeof(message)) == sizeof(message) &&
	       message.event == UFFD_EVENT_PAGEFAULT;
}

/*
 * Should the process be picked as an OOM victim in the moment before it exits, the reaper would wipe its
 * memory. Some machines deny CAP_SYS_RESOURCE to every program, so that nothing can be shielded. There the
 * check at the end has to do alone: such a core is then lost, but never wrong, and the record says so.
 */
static bool shield(struct early *early)
{
	int r = write_all(early->oom_fd, "-1000", strlen("-1000"));
	early->unshielded = r == -EACCES && prctl(PR_CAPBSET_READ, CAP_SYS_RESOURCE) == 0;
	return r >= 0 || early->unshielded;
}

void early_release(struct early *early, struct input *input)
{
	if (!park(early))
		early->refusal = "this kernel does not let its memory be kept";
	else if (!shield(early))
		early->refusal = "its memory could not be shielded from the OOM reaper";
	else if (!input_is_held(input))
		early->refusal = "the kernel gave up its dump";

	early->released = !early->refusal;
	if (early->released)
		watchdog_release(input->watchdog);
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
	/* Once the reaper has been at an address space, every new fault in it fails. */
	char byte;
	return early->released && pread_exact(early->process->mem_fd, &byte, 1, early->untouched_address) < 0;
}

void early_end(struct early *early)
{
	fd_close(&early->fault_fd);
	fd_close(&early->oom_fd);
	if (TAKE(early->has_parked, false))
		pthread_join(early->parked, NULL);
	if (early->parking_page && early->parking_page != MAP_FAILED)
		munmap(TAKE(early->parking_page, NULL), page_bytes());
	ranges_free(&early->saved);
	free(TAKE(early->saved_data, NULL));
}
