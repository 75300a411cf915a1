/* The start of runtime.g has been the same since Go 1.17. */
#include "elfcore/goroutines.h"

#define MAX_VARIABLES_BYTES (8 * MIB)
#define PIECE_WORDS 4096
#define MAX_STACK_BYTES (64 * KIB)
/* A goroutine's first frame lies at most so far below the end of its stack. */
#define TOP_FRAME_BYTES 48
#define STATUS_DEAD 6
#define WORD sizeof(uint64_t)

/* The words of runtime.g. */
enum {
	STACK_START,
	STACK_END,
	SAVED_STACK_POINTER = 7,
	SAVED_PC,
	SAVED_SELF,
	LAST_TOP_FRAME = 19, /* the word that has the first frame's place has moved up to here */
	STATUS_AFTER_TOP_FRAME = 2,
	ID_AFTER_TOP_FRAME,
	WORDS = LAST_TOP_FRAME + ID_AFTER_TOP_FRAME + 1
};

static bool is_go(const struct core_file *program, struct source memory)
{
	static const char note[] = "\4\0\0\0Go\0";

	char page[BLOCK_BYTES];
	return program && source_read(memory, page, sizeof(page), program->memory.start) >= 0 &&
	       memmem(page, sizeof(page), note, sizeof(note));
}

static bool is_goroutine(struct source memory, uint64_t address)
{
	return address != 0 && source_word(memory, address + SAVED_SELF * WORD) == address;
}

/* Gives the place of the slice, or 0. A slice has its items, their number, and room for at least as many. */
static uint64_t search_variables(const struct segment *segment, struct source memory)
{
	struct range all = { segment->memory.start,
		             segment->memory.start + MIN(segment->file_bytes, MAX_VARIABLES_BYTES) };
	uint64_t words[PIECE_WORDS + 2];
	for (uint64_t start = all.start; start < all.end; start += PIECE_WORDS * WORD) {
		size_t count = MIN(all.end - start, sizeof(words)) / WORD;
		if (source_read(memory, words, count * WORD, start) < 0)
			continue;
		for (size_t i = 0; i + 2 < count; i++)
			if (words[i] > UINT32_MAX && words[i] % WORD == 0 && words[i + 1] > 1 &&
			    words[i + 1] <= words[i + 2] && words[i + 2] < INT32_MAX &&
			    is_goroutine(memory, source_word(memory, words[i])))
				return start + i * WORD;
	}
	return 0;
}

static void take_goroutine(struct goroutines *found, const uint64_t *words)
{
	uint64_t pointer = words[SAVED_STACK_POINTER], end = words[STACK_END];
	size_t top = LAST_TOP_FRAME;
	while (top > SAVED_SELF && end - words[top] > TOP_FRAME_BYTES)
		top--;
	bool is_known = top > SAVED_SELF;

	/* One that runs has no saved stack pointer, and is shown by its thread. */
	if (pointer < words[STACK_START] || pointer >= end ||
	    (is_known && (uint8_t)words[top + STATUS_AFTER_TOP_FRAME] == STATUS_DEAD))
		return;
	*APPEND(found->items, found->count) = (struct goroutine){
		.id = is_known ? words[top + ID_AFTER_TOP_FRAME] : 0,
		.pc = words[SAVED_PC],
		.stack = { pointer, MIN(end, pointer + MAX_STACK_BYTES) },
	};
}

struct goroutines goroutines_find(const struct core_head *head, const struct core_notes *notes, struct source memory,
                                  size_t max_count, struct ranges *read)
{
	struct goroutines found = { 0 };
	const struct core_file *program = core_notes_find_file(notes, core_notes_auxv(notes, AT_ENTRY));
	if (head->word_bytes != WORD || !is_go(program, memory))
		return found;

	/* Its variables start in its file, and go on behind it. */
	uint64_t slice = 0;
	FOREACH_N(segment, head->segments, head->segment_count)
		if (slice == 0 && (segment->flags & PF_W) && segment->memory.start > program->memory.start &&
		    segment->memory.start < program->memory.end + MAX_VARIABLES_BYTES)
			slice = search_variables(segment, memory);

	uint64_t list = source_word(memory, slice), all = source_word(memory, slice + WORD),
		 count = MIN(all, max_count);
	AUTO_FREE uint64_t *addresses = must(calloc(count + 1, WORD));
	if (slice == 0 || source_read(memory, addresses, count * WORD, list) < 0)
		return found;
	ranges_add(read, (struct range){ slice, slice + 3 * WORD });
	ranges_add(read, (struct range){ list, list + count * WORD });

	found.passed_over = all - count;
	FOREACH_N(address, addresses, count) {
		uint64_t words[WORDS];
		if (source_read(memory, words, sizeof(words), *address) < 0) {
			found.passed_over++;
			continue;
		}
		/* With the gaps between them, neighbours make one range. */
		ranges_add(read, (struct range){ *address, *address + 4 * sizeof(words) });
		take_goroutine(&found, words);
	}
	return found;
}
