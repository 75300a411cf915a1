/* Finds a thread's stacks, and writes the chosen ranges as a core. */
#include "elfcore/stacks.h"

#define CRASHED_STACK_BYTES (9 * MIB) /* a default stack that overflowed stays whole, down to main */
#define STACK_BYTES (256 * KIB)
#define MIN_STACK_BYTES (8 * KIB)
#define ALL_STACKS_BYTES (64 * MIB)
#define OVERFLOW_REACH_BYTES (16 * MIB)
#define SIGNAL_FRAME_REACH_BYTES (64 * KIB)
#define SS_FLAGS UINT64_C(0x80000001) /* SS_AUTODISARM and SS_ONSTACK */

#define MAX_GUARD_BYTES (256 * KIB)

void stacks_add(struct stacks *stacks, struct range range)
{
	const struct segment *segment = core_head_find_segment(stacks->head, range.start);
	if (segment)
		ranges_add(&stacks->ranges, range_overlap(range, segment_dumped(segment)));
}

/* After an overflow the stack pointer lies in the guard, or in the gap below the stack. */
static const struct segment *find_stack(const struct core_head *head, uint64_t pointer)
{
	const struct segment *segment = core_head_next_segment(head, pointer);
	if (segment && (segment->file_bytes == 0 || !(segment->flags & PF_W)))
		segment = core_head_next_segment(head, segment->memory.end);
	if (!segment || sub_or_zero(segment->memory.start, pointer) > OVERFLOW_REACH_BYTES)
		return NULL;
	return segment;
}

struct range stack_window(const struct stacks *stacks, const struct core_thread *thread, uint64_t pointer)
{
	const struct segment *segment = find_stack(stacks->head, pointer);
	if (pointer == 0 || !segment)
		return (struct range){ 0 };

	struct range window = segment_dumped(segment);
	window.start = MAX(window.start, sub_or_zero(pointer, RED_ZONE_BYTES) & ~UINT64_C(15));
	/* A thread's control block tops its stack. Beyond it, the mapping may have merged with a heap. */
	if (range_has(window, thread->thread_pointer))
		window.end = MIN(window.end, add_or_max(thread->thread_pointer, BLOCK_BYTES));

	uint64_t share = MAX(MIN_STACK_BYTES, MIN(STACK_BYTES, ALL_STACKS_BYTES / stacks->notes->thread_count));
	bool crashed = thread == stacks->notes->threads;
	if (crashed && range_bytes(window) > CRASHED_STACK_BYTES)
		window.end = window.start + STACK_BYTES;
	if (!crashed && range_bytes(window) > share)
		window.end = window.start + share;
	return window;
}

/*
 * A signal frame on an alternate stack describes that very stack, which gives it away. Cuts the window
 * to the alternate stack, and gives the pointer into the stack that the signal interrupted, or 0.
 */
static uint64_t leave_signal_stack(const struct stacks *stacks, uint64_t pointer, struct thread_stacks *found)
{
	struct range *window = &found->current;
	size_t word = stacks->head->word_bytes, saved = stacks->head->architecture->signal_frame_stack_pointer;
	size_t length = MIN(range_bytes(*window), SIGNAL_FRAME_REACH_BYTES);
	AUTO_FREE uint8_t *raw = must(malloc(length + 1));
	if (!saved || source_read(stacks->memory, raw, length, window->start) < 0)
		return 0;

	for (size_t at = word; at + saved + word <= length; at += word) {
		/*
		 * The words are uc_link, ss_sp, ss_flags and ss_size. Hardly any other word lies just below the
		 * stack pointer.
		 */
		uint64_t base = word_decode(raw + at, word);
		if (base == 0 || base > pointer || pointer - base > GIB)
			continue;
		uint64_t link = word_decode(raw + at - word, word), flags = word_decode(raw + at + word, 4);
		uint64_t size = word_decode(raw + at + 2 * word, word);
		uint64_t interrupted = word_decode(raw + at + saved, word);
		struct range alternate = { base, add_or_max(base, size) };
		bool is_plausible = link == 0 && (flags & ~SS_FLAGS) == 0 && size >= 2 * KIB && size <= GIB &&
		                    core_head_find_segment(stacks->head, base);
		if (is_plausible && range_has(alternate, pointer) && range_has(alternate, window->start + at) &&
		    alternate.end - (window->start + at) <= OLD_SIGNAL_FRAME_BYTES &&
		    !range_has(alternate, interrupted) && find_stack(stacks->head, interrupted)) {
			window->end = MIN(window->end, alternate.end);
			found->signal_context = window->start + at - 2 * word;
			return interrupted;
		}
	}
	return 0;
}

/* Since Linux 6.13 a stack's guard may lie inside its mapping, where it cannot be read. */
struct range stack_skip_guard(const struct stacks *stacks, struct range window)
{
	char byte;
	uint64_t limit = MIN(window.end, add_or_max(window.start, MAX_GUARD_BYTES));
	while (window.start < limit && source_read(stacks->memory, &byte, 1, window.start) < 0)
		window.start = align_up(window.start + 1, BLOCK_BYTES);
	return window;
}

struct thread_stacks stacks_of_thread(const struct stacks *stacks, const struct core_thread *thread)
{
	struct thread_stacks found = { .current = stack_window(stacks, thread, thread->stack_pointer) };
	if (thread == stacks->notes->threads)
		found.current = stack_skip_guard(stacks, found.current);
	uint64_t interrupted = leave_signal_stack(stacks, thread->stack_pointer, &found);
	found.interrupted = stack_skip_guard(stacks, stack_window(stacks, thread, interrupted));
	return found;
}

/* Code that is in no file, and not the kernel's. */
static struct ranges find_generated_code(const struct stacks *stacks)
{
	struct ranges found = { 0 };
	uint64_t vdso = core_notes_auxv(stacks->notes, AT_SYSINFO_EHDR);
	FOREACH_N(code, stacks->head->code.items, stacks->head->code.count) {
		bool is_kernels = range_has(*code, vdso) || code->start > INT64_MAX;
		if (found.count < STACKS_MAX_CODE_RANGES && !is_kernels &&
		    !core_notes_find_file(stacks->notes, code->start))
			ranges_add(&found, *code);
	}
	ranges_normalize(&found);
	return found;
}

static uint64_t notes_offset(const struct stacks *stacks)
{
	AUTO(ranges_free) struct ranges code = find_generated_code(stacks);
	return sizeof(Elf64_Ehdr) + (1 + stacks->ranges.count + code.count) * sizeof(Elf64_Phdr);
}

uint64_t stacks_bytes(const struct stacks *stacks)
{
	return notes_offset(stacks) + stacks->notes->raw_bytes + ranges_bytes(&stacks->ranges) +
	       8 * stacks->ranges.count;
}

/* Gathers the many small ranges into few writes. */
struct batch {
	struct sink sink;
	uint64_t offset;
	size_t length;
	uint8_t bytes[256 * KIB];
};

static int write_batch(struct batch *batch)
{
	size_t length = TAKE(batch->length, 0);
	batch->offset += length;
	return sink_write(batch->sink, batch->bytes, length, batch->offset - length);
}

/* Adds as much of the range's start as can be read. After a failed read it goes on page by page. */
static int copy_range(const struct stacks *stacks, struct batch *batch, struct range range, uint64_t offset,
                      uint64_t *ret_bytes)
{
	size_t piece_bytes = 64 * KIB;
	uint64_t done = 0;
	while (done < range_bytes(range)) {
		size_t step = MIN(piece_bytes - (range.start + done) % BLOCK_BYTES, range_bytes(range) - done);
		size_t padding = offset + done - (batch->offset + batch->length);
		int r = 0;
		if (batch->length + padding + step > sizeof(batch->bytes))
			r = write_batch(batch);
		if (r != 0)
			return r;

		uint8_t *next = memset(batch->bytes + batch->length, 0, padding);
		if (source_read(stacks->memory, next + padding, step, range.start + done) < 0) {
			if (piece_bytes == BLOCK_BYTES)
				break;
			piece_bytes = BLOCK_BYTES;
			continue;
		}
		batch->length += padding + step;
		done += step;
	}
	*ret_bytes = done;
	return 0;
}

int stacks_write(const struct stacks *stacks, struct sink sink, uint64_t *ret_size_bytes)
{
	size_t word = stacks->head->word_bytes;
	Elf64_Ehdr ehdr = stacks->head->ehdr;
	ehdr.e_phoff = sizeof(ehdr);
	ehdr.e_phnum = 1;
	ehdr.e_shoff = ehdr.e_shnum = ehdr.e_shentsize = ehdr.e_shstrndx = 0;

	Elf64_Phdr phdr = {
		.p_type = PT_NOTE, .p_offset = notes_offset(stacks), .p_filesz = stacks->notes->raw_bytes, .p_align = 4
	};
	AUTO_FREE uint8_t *headers = must(calloc(1, phdr.p_offset));
	size_t headers_bytes = ehdr.e_phoff + phdr_encode(headers + ehdr.e_phoff, &phdr, word);
	int r = sink_write(sink, stacks->notes->raw, phdr.p_filesz, phdr.p_offset);
	if (r != 0)
		return r;

	AUTO_FREE struct batch *batch = must(calloc(1, sizeof(*batch)));
	batch->sink = sink;
	batch->offset = phdr.p_offset + phdr.p_filesz;
	FOREACH_N(range, stacks->ranges.items, stacks->ranges.count) {
		const struct segment *segment = core_head_find_segment(stacks->head, range->start);
		if (!segment)
			continue;
		uint64_t offset = phdr.p_offset + phdr.p_filesz, length = 0;
		offset += (range->start - offset) % 8;
		r = copy_range(stacks, batch, *range, offset, &length);
		if (r != 0)
			return r;
		if (length == 0)
			continue;

		/* A segment is never longer in memory than in the file: gdb would show the rest as zeros. */
		phdr = (Elf64_Phdr){
			.p_type = PT_LOAD,
			.p_flags = segment->flags,
			.p_offset = offset,
			.p_vaddr = range->start,
			.p_filesz = length,
			.p_memsz = length,
			.p_align = 1,
		};
		headers_bytes += phdr_encode(headers + headers_bytes, &phdr, word);
		ehdr.e_phnum++;
	}

	r = write_batch(batch);
	if (r != 0)
		return r;

	*ret_size_bytes = 0;
	if (ehdr.e_phnum > 1)
		*ret_size_bytes = phdr.p_offset + phdr.p_filesz;

	AUTO(ranges_free) struct ranges generated = find_generated_code(stacks);
	FOREACH_N(code, generated.items, generated.count) {
		phdr = (Elf64_Phdr){
			.p_type = PT_NULL, .p_flags = PF_X, .p_vaddr = code->start, .p_memsz = range_bytes(*code)
		};
		headers_bytes += phdr_encode(headers + headers_bytes, &phdr, word);
		ehdr.e_phnum++;
	}
	ehdr_encode(headers, &ehdr, word);
	return sink_write(sink, headers, headers_bytes, 0);
}

void stacks_free(struct stacks *stacks)
{
	ranges_free(&stacks->ranges);
}
