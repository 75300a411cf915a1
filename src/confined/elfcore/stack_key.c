/* Each address counts by its file's name and its offset, so the key is the same wherever the files are loaded. */
#include "elfcore/stack_key.h"

#include <signal.h>

#include "base/io.h"
#include "base/text.h"

#define REACH_BYTES (32 * KIB)
/* A fault has the bug on top. Before an abort, a runtime or a handler has put many frames of its own above it. */
#define PLACES_OF_FAULT 4
#define PLACES_OF_ABORT 64
/* A fault so near the stack pointer is an overflow. */
#define OVERFLOW_BYTES (64 * KIB)
#define RECURSION_REPEATS 8

struct places {
	const struct core_head *head;
	const struct core_notes *notes;
	uint64_t hashes[PLACES_OF_ABORT];
	size_t count, max_count;
};

/* Their frames are in every abort, and leave most of the stale words. */
static bool is_system_library(const char *name)
{
	static const char *const starts[] = { "libc.so",   "libc-2",   "ld-",   "libpthread",
		                              "libstdc++", "libgcc_s", "libc++" };
	FOREACH(start, starts)
		if (text_after(name, *start))
			return true;
	return false;
}

/* 0 unless the address is in the code of a file. */
static uint64_t hash_place(const struct places *places, uint64_t address, bool takes_system)
{
	address = core_notes_plain_address(places->notes, address);
	const struct segment *segment = core_head_next_segment(places->head, address);
	if (!segment || !range_has(segment->memory, address) || !(segment->flags & PF_X) ||
	    range_bytes(places->notes->file_note) == 0)
		return 0;

	uint64_t offset;
	const char *path = core_notes_find_mapping(places->notes, address, &offset);
	if (!path || (!takes_system && is_system_library(path_basename(path))))
		return 0;
	return hash_bytes(hash_text(path_basename(path)), &offset, sizeof(offset));
}

static void add_places(struct places *places, const struct stacks *stacks, struct range stack)
{
	size_t word_bytes = places->head->word_bytes;
	uint8_t raw[256];
	stack.end = MIN(stack.end, add_or_max(stack.start, REACH_BYTES));
	for (uint64_t start = stack.start; start < stack.end && places->count < places->max_count;
	     start += sizeof(raw)) {
		size_t length = MIN(sizeof(raw), stack.end - start);
		if (source_read(stacks->memory, raw, length, start) < 0)
			return;
		for (size_t at = 0; at + word_bytes <= length && places->count < places->max_count; at += word_bytes) {
			uint64_t hash = hash_place(places, word_decode(raw + at, word_bytes), false);
			if (hash != 0)
				places->hashes[places->count++] = hash;
		}
	}
}

static bool is_overflow(const struct core_notes *notes)
{
	uint64_t pointer = notes->threads->stack_pointer;
	return notes->signal == SIGSEGV && notes->fault_address != UNKNOWN &&
	       MAX(pointer, notes->fault_address) - MIN(pointer, notes->fault_address) < OVERFLOW_BYTES;
}

/* A recursion may overflow at any point of its cycle. Of the places that repeat, the lowest hash stands for it. */
static uint64_t find_recursion(const struct places *places)
{
	uint64_t lowest = UNLIMITED;
	FOREACH_N(hash, places->hashes, places->count) {
		size_t repeats = 0;
		FOREACH_N(other, places->hashes, places->count)
			repeats += *other == *hash;
		if (repeats >= RECURSION_REPEATS)
			lowest = MIN(lowest, *hash);
	}
	return lowest;
}

uint64_t stack_key_of_registers(const struct core_head *head, const struct core_notes *notes)
{
	uint64_t parts[2] = { notes->signal };
	int index = head->architecture->program_counter;
	if (notes->thread_count > 0 && index != NO_REGISTER && !is_overflow(notes) &&
	    (index + 1) * head->word_bytes <= range_bytes(notes->threads->registers)) {
		const uint8_t *raw = notes->raw + notes->threads->registers.start + index * head->word_bytes;
		parts[1] = hash_place(&(struct places){ .head = head, .notes = notes },
		                      word_decode(raw, head->word_bytes), true);
	}
	return hash_bytes(HASH_START, parts, sizeof(parts));
}

uint64_t stack_key(const struct stacks *stacks, bool is_deep)
{
	const struct core_notes *notes = stacks->notes;
	uint64_t key = stack_key_of_registers(stacks->head, notes);
	if (notes->thread_count == 0)
		return key;

	/* Below the stack pointer, and in a handler's own stack, lies nothing of the bug. */
	struct thread_stacks found = stacks_of_thread(stacks, notes->threads);
	struct range stack = found.current;
	stack.start = MAX(stack.start, notes->threads->stack_pointer & ~(uint64_t)(stacks->head->word_bytes - 1));
	if (range_bytes(found.interrupted) > RED_ZONE_BYTES)
		stack = (struct range){ found.interrupted.start + RED_ZONE_BYTES, found.interrupted.end };

	struct places places = { .head = stacks->head, .notes = notes, .max_count = PLACES_OF_ABORT };
	if (!is_deep && signal_is_fault(notes->signal) && notes->sender_uid == UNKNOWN && !is_overflow(notes) &&
	    notes->signal != SIGILL && notes->signal != SIGTRAP)
		places.max_count = PLACES_OF_FAULT;
	add_places(&places, stacks, stack);
	if (is_overflow(notes)) {
		places.hashes[0] = find_recursion(&places);
		places.count = 1;
	}
	return hash_bytes(key, places.hashes, places.count * sizeof(uint64_t));
}
