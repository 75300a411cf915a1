/* Finds the pages that the kernel writes as each thread exits. */
#include "handler/release/exit_pages.h"

#include <sys/syscall.h>

#include "base/io.h"
#include "process/memory.h"

#define MAX_SAVED_BYTES (16 * MIB)
/* No thread's id lies further above its thread pointer. Beyond that, the next thread's stack may begin. */
#define THREAD_ID_REACH_BYTES (2 * KIB)
#define ROBUST_LIST_LIMIT 2048 /* the kernel's own */
/* The lowest bit of a pointer in a robust list marks priority inheritance. */
#define ROBUST_POINTER_MASK (~UINT64_C(1))

static void mark_page(struct ranges *pages, const struct process *process, uint64_t address)
{
	uint64_t page = address / page_bytes() * page_bytes();
	const struct mapping *mapping = maps_find(&process->maps, page);
	bool is_repeat = pages->count > 0 && pages->items[pages->count - 1].start == page;
	if (mapping && mapping->backing == BACKING_ANONYMOUS && !is_repeat)
		ranges_add(pages, (struct range){ .start = page, .end = page + page_bytes() });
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

struct robust_list {
	uint64_t first, word_offset, pending;
};

/* The exit marks each robust mutex that the thread holds as abandoned. */
static bool mark_robust_mutexes(struct ranges *pages, const struct process *process, uint64_t head)
{
	struct robust_list list = { 0 };
	int r = follow_pointer(process, head, &list, sizeof(list));
	if (r <= 0)
		return r == 0;

	if (list.pending)
		mark_page(pages, process, (list.pending & ROBUST_POINTER_MASK) + list.word_offset);
	uint64_t entry = list.first & ROBUST_POINTER_MASK;
	for (int i = 0; r > 0 && i < ROBUST_LIST_LIMIT && entry != head; i++) {
		mark_page(pages, process, entry + list.word_offset);
		r = follow_pointer(process, entry, &entry, sizeof(entry));
		entry &= ROBUST_POINTER_MASK;
	}
	return r >= 0 && pages->count <= MAX_SAVED_BYTES / page_bytes();
}

/* Each thread that has a robust list gives the place of its head. */
static bool find_list_heads(const struct process *process, struct page_run **heads, size_t *count)
{
	AUTO_DIR DIR *tasks = dir_open(process->dir_fd, "task");
	if (!tasks)
		return false;
	for (const char *name; (name = dir_next(tasks));) {
		uint64_t head = 0;
		size_t length;
		if (syscall(SYS_get_robust_list, strtol(name, NULL, 10), &head, &length) < 0 && errno != ESRCH)
			return false;
		if (head != 0 && head <= INT64_MAX - sizeof(struct robust_list))
			*APPEND(*heads, *count) =
				(struct page_run){ .memory = { head, head + sizeof(struct robust_list) },
				                   .kind = PAGES_RESIDENT };
	}
	return true;
}

/* Nearly every list is empty, which one read of all the heads shows. */
static bool mark_all_robust_mutexes(struct ranges *pages, const struct process *process)
{
	AUTO_FREE struct page_run *heads = NULL;
	size_t count = 0;
	if (!find_list_heads(process, &heads, &count))
		return false;

	AUTO_FREE struct robust_list *lists = must(calloc(count + 1, sizeof(*lists)));
	bool has_all = memory_read_runs(process, heads, count, lists) >= 0;
	for (size_t i = 0; i < count; i++) {
		bool is_known_empty = has_all && lists[i].first == heads[i].memory.start && lists[i].pending == 0;
		if (!is_known_empty && !mark_robust_mutexes(pages, process, heads[i].memory.start))
			return false;
	}
	return true;
}

bool exit_pages_save(struct exit_pages *ret, const struct process *process, const struct core_facts *core)
{
	struct ranges *pages = &ret->pages;
	/* The exit clears the thread's id in its control block. */
	FOREACH_N(thread_pointer, core->thread_pointers, core->summary.thread_count) {
		struct range block = thread_control_block(core->architecture, *thread_pointer);
		block.end = MIN(block.end, add_or_max(*thread_pointer, THREAD_ID_REACH_BYTES));
		mark_page(pages, process, block.start);
		mark_page(pages, process, sub_or_zero(block.end, 1));
	}

	if (!mark_all_robust_mutexes(pages, process))
		return false;
	ranges_normalize(pages);
	if (ranges_bytes(pages) > MAX_SAVED_BYTES)
		return false;

	AUTO_FREE struct page_run *runs = must(calloc(pages->count + 1, sizeof(*runs)));
	for (size_t i = 0; i < pages->count; i++) {
		runs[i] = (struct page_run){ .memory = pages->items[i], .kind = PAGES_RESIDENT };
		if (!maps_find(&process->maps, pages->items[i].start)->readable)
			runs[i].kind = PAGES_ON_DEMAND;
	}
	ret->data = must(calloc(pages->count + 1, page_bytes()));
	return memory_read_runs(process, runs, pages->count, ret->data) >= 0;
}

void exit_pages_restore(const struct exit_pages *saved, struct range memory, uint8_t *buffer)
{
	const struct range *pages = saved->pages.items;
	size_t i = range_search(pages, saved->pages.count, sizeof(*pages), memory.start);
	for (; i < saved->pages.count && pages[i].start < memory.end; i++) {
		struct range part = range_overlap(pages[i], memory);
		memcpy(buffer + (part.start - memory.start),
		       saved->data + i * page_bytes() + (part.start - pages[i].start), range_bytes(part));
	}
}

void exit_pages_free(struct exit_pages *saved)
{
	ranges_free(&saved->pages);
	free(TAKE(saved->data, NULL));
}
