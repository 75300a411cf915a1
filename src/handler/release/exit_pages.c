/* Finds the pages that the kernel writes as each thread exits. */
#include "handler/release/exit_pages.h"

#include <sys/syscall.h>

#include "base/io.h"
#include "process/memory.h"

#define MAX_SAVED_BYTES (16 * MIB)
/* No thread's id lies further above its thread pointer. Beyond that, the next thread's stack may begin. */
#define THREAD_ID_REACH_BYTES (2 * KIB)
#define STACK_WORDS 64
#define MAX_BSS_BYTES (64 * KIB)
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

static void mark_page_in_use(struct ranges *pages, const struct process *process, uint64_t address)
{
	enum page_state state = PAGE_ABSENT;
	if (maps_find(&process->maps, address) && page_states_read(process, address, 1, &state) >= 0 &&
	    state == PAGE_PRIVATE)
		mark_page(pages, process, address);
}

/*
 * set_tid_address() may have named any word for the exit to clear, and the kernel tells nobody which. glibc's is in the
 * control block, and musl's at the start of its bss. For a program's own, this goes by what the crashed thread points
 * at.
 */
static void mark_likely_thread_ids(struct ranges *pages, const struct process *process,
                                   const struct core_summary *notes)
{
	const struct maps *maps = &process->maps;
	for (size_t i = 1; i < maps->count; i++) {
		struct range bss = maps->items[i].memory;
		const struct mapping *data = &maps->items[i - 1];
		if (data->inode == 0 || !data->writable || data->memory.end != bss.start || maps->items[i].inode != 0)
			continue;
		for (uint64_t page = bss.start; page < MIN(bss.end, bss.start + MAX_BSS_BYTES); page += page_bytes())
			mark_page_in_use(pages, process, page);
	}

	uint64_t words[STACK_WORDS] = { 0 };
	follow_pointer(process, notes->stack_pointer, words, sizeof(words));
	FOREACH(word, words)
		mark_page_in_use(pages, process, *word);
	FOREACH(value, notes->registers)
		mark_page_in_use(pages, process, *value);
}

bool exit_pages_add(struct saved *saved, const struct process *process, const struct core_facts *core)
{
	AUTO(ranges_free) struct ranges pages = { 0 };
	/* The exit clears the thread's id in its control block. */
	FOREACH_N(thread_pointer, core->thread_pointers, core->summary.thread_count) {
		struct range block = thread_control_block(core->architecture, *thread_pointer);
		block.end = MIN(block.end, add_or_max(*thread_pointer, THREAD_ID_REACH_BYTES));
		mark_page(&pages, process, block.start);
		mark_page(&pages, process, sub_or_zero(block.end, 1));
	}
	mark_likely_thread_ids(&pages, process, &core->summary);
	if (!mark_all_robust_mutexes(&pages, process))
		return false;
	ranges_normalize(&pages);
	if (ranges_bytes(&pages) > MAX_SAVED_BYTES)
		return false;

	FOREACH_N(page, pages.items, pages.count) {
		struct page_run run = { .memory = *page, .kind = PAGES_RESIDENT };
		if (!maps_find(&process->maps, page->start)->readable)
			run.kind = PAGES_ON_DEMAND;
		saved_add_run(saved, run);
	}
	return true;
}
