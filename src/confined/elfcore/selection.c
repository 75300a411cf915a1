/* The stacks core has the top of each thread's stack, the link map, and the first page of each ELF file. */
#include "elfcore/selection.h"

#include <signal.h>

#include "elfcore/clues.h"
#include "elfcore/environment.h"
#include "elfcore/goroutines.h"
#include "elfcore/linkmap.h"

#define SMALL_SEGMENT_BYTES (64 * KIB)
/* A lock lies so far around the word on which its threads wait. */
#define LOCK_REACH_BYTES 96
/* A crashed service should not wait for more. Its full core has the rest. */
#define MAX_GOROUTINES_OF_CRASH 200U
#define MAX_GOROUTINES_OF_SNAPSHOT 25000U

/* Beside its stack, the crashed thread may have left traces of why it crashed. */
static void select_reasons(struct stacks *stacks, const struct thread_stacks *crashed)
{
	const struct core_notes *notes = stacks->notes;
	/* After an abort, its handler may have faulted, or may be what hangs. */
	clues_select(stacks, crashed);

	const struct segment *stack = core_head_find_segment(stacks->head, crashed->current.start);
	if (stack && notes->signal != 0 && notes->sender_pid == notes->pid) {
		uint64_t start = MAX(stack->memory.start, sub_or_zero(crashed->current.start, OLD_SIGNAL_FRAME_BYTES));
		stacks_add(stacks, stack_skip_guard(stacks, (struct range){ start, crashed->current.start + 1 }));
	}
}

static void select_thread(struct stacks *stacks, const struct core_thread *thread, bool can_read)
{
	struct thread_stacks found = { .current = stack_window(stacks, thread, thread->stack_pointer) };
	if (can_read)
		found = stacks_of_thread(stacks, thread);
	stacks_add(stacks, found.current);
	stacks_add(stacks, found.interrupted);
	if (can_read && thread == stacks->notes->threads)
		select_reasons(stacks, &found);
	/* A snapshot says who holds the lock for which a thread waits. */
	uint64_t word = thread->arguments[0];
	if (stacks->notes->signal == 0 && core_thread_may_be_in_futex(stacks->head->architecture, thread)) {
		stacks_add(stacks, (struct range){ sub_or_zero(word, LOCK_REACH_BYTES), word });
		stacks_add(stacks, (struct range){ word, add_or_max(word, LOCK_REACH_BYTES) });
	}
	/* libthread_db reads the control block. */
	const struct segment *segment = core_head_find_segment(stacks->head, thread->thread_pointer);
	struct range block = thread_control_block(stacks->head->architecture, thread->thread_pointer);
	if (segment)
		stacks_add(stacks, range_overlap(block, segment->memory));
}

static bool starts_elf_file(const struct stacks *stacks, uint64_t address)
{
	char magic[SELFMAG];
	return source_read(stacks->memory, magic, SELFMAG, address) >= 0 && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

/* The vdso is in no file, and the linker's data holds the lists of libraries and threads. */
static void select_runtime(struct stacks *stacks)
{
	uint64_t vdso = core_notes_auxv(stacks->notes, AT_SYSINFO_EHDR);
	stacks_add(stacks, (struct range){ vdso, add_or_max(vdso, SMALL_SEGMENT_BYTES) });

	const struct core_file *linker = core_notes_find_file(stacks->notes, core_notes_auxv(stacks->notes, AT_BASE));
	FOREACH_N(segment, stacks->head->segments, stacks->head->segment_count)
		if (linker && range_has(linker->memory, segment->memory.start) &&
		    segment->file_bytes <= SMALL_SEGMENT_BYTES)
			stacks_add(stacks, segment->memory);
}

static void select_common(struct stacks *stacks, bool can_read)
{
	FOREACH_N(thread, stacks->notes->threads, MIN(stacks->notes->thread_count, STACKS_MAX_THREADS))
		select_thread(stacks, thread, can_read);
	select_runtime(stacks);

	size_t count = 0;
	FOREACH_N(file, stacks->notes->files, stacks->notes->file_count) {
		uint64_t start = file->memory.start;
		if (count < LINK_MAP_MAX_ENTRIES && (!can_read || starts_elf_file(stacks, start))) {
			stacks_add(stacks, (struct range){ start, add_or_max(start, BLOCK_BYTES) });
			count++;
		}
	}
}

static int read_and_select(void *context, void *buffer, size_t length, uint64_t address)
{
	struct stacks *stacks = context;
	int r = source_read(stacks->memory, buffer, length, address);
	if (r >= 0)
		ranges_add(&stacks->ranges, (struct range){ address, address + length });
	return r;
}

static void select_goroutines(struct stacks *stacks)
{
	size_t max_count = MAX_GOROUTINES_OF_CRASH;
	if (stacks->notes->signal == 0)
		max_count = MAX_GOROUTINES_OF_SNAPSHOT;
	AUTO(ranges_free) struct ranges read = { 0 };
	struct goroutines goroutines = goroutines_find(stacks->head, stacks->notes, stacks->memory, max_count, &read);
	FOREACH_N(goroutine, goroutines.items, goroutines.count)
		stacks_add(stacks, goroutine->stack);
	FOREACH_N(range, read.items, read.count)
		stacks_add(stacks, *range);
	free(goroutines.items);
}

void stacks_select(struct stacks *stacks)
{
	select_common(stacks, true);
	select_goroutines(stacks);

	AUTO(link_map_free) struct link_map map;
	link_map_read(&map, stacks->notes, (struct source){ .read = read_and_select, .context = stacks });
	ranges_normalize(&stacks->ranges);
	stacks_drop_environment(stacks, false);
	stacks->ranges.count = MIN(stacks->ranges.count, PN_XNUM - 2U - STACKS_MAX_CODE_RANGES);
}

void stacks_select_by_notes(struct stacks *stacks)
{
	select_common(stacks, false);
	ranges_normalize(&stacks->ranges);
}
