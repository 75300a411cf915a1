/* Every search here is bounded, since it runs in the handler while the process is held. */
#include "elfcore/clues.h"

#include <ctype.h>
#include <signal.h>

#include "base/io.h"
#include "base/text.h"

#define WORD sizeof(uint64_t)
#define SEARCH_STEP_BYTES 512U
#define VARIABLES_BYTES (128 * KIB)
#define GLIB_DOMAIN_BYTES 48
#define MAX_ABORT_MESSAGES 4
#define MAX_TYPE_BLOCKS 32
#define MAX_FRAME_HOPS 64
#define OTHER_STACK_BYTES (32 * KIB)
#define REPORTER_WORDS 256
#define RUST_PANIC_WORDS 256
#define RUST_TEXT_REACH_WORDS 48
#define MAX_RUST_LINE 1000000
#define MAX_RUST_COLUMN 1000

#define GNU_EXCEPTION UINT64_C(0x474e5543432b2b00)   /* "GNUCC++" */
#define CLANG_EXCEPTION UINT64_C(0x434c4e47432b2b00) /* "CLNGC++" */

static void select_bytes(struct stacks *stacks, uint64_t address, uint64_t bytes)
{
	stacks_add(stacks, (struct range){ address, add_or_max(address, bytes) });
}

/* Selects a word, and gives its value or 0. */
static uint64_t select_word(struct stacks *stacks, uint64_t address)
{
	select_bytes(stacks, address, WORD);
	return source_word(stacks->memory, address);
}

/* Selects a text up to its end, so that what lies behind it on the heap stays out. */
static void select_text(struct stacks *stacks, uint64_t address)
{
	AUTO_FREE char *text = source_text(stacks->memory, address, CLUE_TEXT_BYTES);
	if (text)
		select_bytes(stacks, address, align_up(address + strlen(text) + 1, SOURCE_TEXT_STEP) - address);
}

bool is_abort_message(struct source memory, uint64_t address)
{
	uint32_t size = 0;
	if (address == 0 || address % BLOCK_BYTES != 0 || source_read(memory, &size, sizeof(size), address) < 0 ||
	    size == 0 || size % BLOCK_BYTES != 0 || size > MIB)
		return false;
	AUTO_FREE char *text = source_text(memory, address + sizeof(size), CLUE_TEXT_BYTES);
	return text && (text_ends_with(text, "\n") || strlen(text) >= CLUE_TEXT_BYTES - 1);
}

/* GLib keeps the text of its last assertion on the heap. */
static bool is_glib_assertion(struct source memory, uint64_t address)
{
	if (address % 16 != 0)
		return false;
	AUTO_FREE char *start = source_text(memory, address, GLIB_DOMAIN_BYTES);
	return start && strstr(start, "ERROR:");
}

/* The pointer to such a text is among the file's variables, which may run on past its mappings. */
static void select_messages(struct stacks *stacks, const struct core_file *file,
                            bool (*is_message)(struct source, uint64_t))
{
	size_t count = 0;
	const uint64_t places[] = { file->memory.end - 1, file->memory.end };
	FOREACH(place, places) {
		const struct segment *data = core_head_find_segment(stacks->head, *place);
		if (!data || !(data->flags & PF_W))
			continue;
		size_t bytes = MIN(data->file_bytes, VARIABLES_BYTES);
		AUTO_FREE uint64_t *words = must(calloc(bytes + 1, 1));
		source_read(stacks->memory, words, bytes, data->memory.start);

		for (size_t i = 0; i < bytes / WORD && count < MAX_ABORT_MESSAGES; i++) {
			if (!core_head_find_segment(stacks->head, words[i]) || !is_message(stacks->memory, words[i]))
				continue;
			select_bytes(stacks, data->memory.start + i * WORD, WORD);
			select_bytes(stacks, words[i], SOURCE_TEXT_STEP);
			select_text(stacks, words[i] + sizeof(uint32_t));
			count++;
		}
	}
}

/* In a static program, libc is the program. */
static void select_abort_message(struct stacks *stacks)
{
	const struct core_file *libc = core_notes_find_file(stacks->notes, core_notes_auxv(stacks->notes, AT_ENTRY)),
			       *glib = NULL;
	FOREACH_N(file, stacks->notes->files, stacks->notes->file_count) {
		const char *name = path_basename(file->path);
		if (text_after(name, "libc.so") || text_after(name, "libc-2."))
			libc = file;
		if (text_after(name, "libglib-2."))
			glib = file;
	}
	if (libc)
		select_messages(stacks, libc, is_abort_message);
	if (glib)
		select_messages(stacks, glib, is_glib_assertion);
}

static struct found_exception exception_at(struct source memory, uint64_t pointer)
{
	/* It may point to the object, to the header, or to the start of libstdc++'s or libc++abi's own fields. */
	static const int to_header[] = { -EXCEPTION_OBJECT_OFFSET, 0, 80, 96 };

	FOREACH(distance, to_header) {
		uint64_t header = pointer + *distance, class_word = source_word(memory, header);
		if (class_word == GNU_EXCEPTION || class_word == CLANG_EXCEPTION)
			return (struct found_exception){ .header = header, .object = header + EXCEPTION_OBJECT_OFFSET };
		if (class_word == GNU_EXCEPTION + 1)
			return (struct found_exception){ .header = header, .object = source_word(memory, header - 80) };
		if (class_word == CLANG_EXCEPTION + 1)
			return (struct found_exception){ .header = header, .object = source_word(memory, header - 88) };
	}
	return (struct found_exception){ 0 };
}

struct found_exception exception_find(struct source memory, struct range range)
{
	for (uint64_t at = range.start / WORD * WORD, bytes = 0; at < range.end && at < INT64_MAX; at += bytes) {
		uint64_t words[SEARCH_STEP_BYTES / WORD];
		bytes = SEARCH_STEP_BYTES - at % SEARCH_STEP_BYTES;
		if (source_read(memory, words, bytes, at) < 0)
			continue;

		for (size_t i = 0; i < bytes / WORD; i++) {
			if (words[i] < BLOCK_BYTES || words[i] % 16 != 0 || range_has(range, words[i]))
				continue;
			struct found_exception found = exception_at(memory, words[i]);
			found.pointer = at + i * WORD;
			if (found.header)
				return found;
		}
	}
	return (struct found_exception){ 0 };
}

/* A type leads to its name and its base classes. They lie in the files of the program, and never on its heap. */
static void select_type(struct stacks *stacks, uint64_t type)
{
	uint64_t blocks[MAX_TYPE_BLOCKS] = { type };
	for (size_t next = 0, count = 1; next < count; next++) {
		/* The first two words are a table and the name. A base class may stand in any of those after them. */
		select_bytes(stacks, blocks[next], 2 * WORD);
		for (size_t i = 2; i < 8 && count < COUNT(blocks); i++) {
			uint64_t word = select_word(stacks, blocks[next] + i * WORD);
			bool is_new = !memmem(blocks, count * WORD, &word, WORD);
			if (is_new && core_notes_find_file(stacks->notes, word) &&
			    core_head_find_segment(stacks->head, word))
				blocks[count++] = word;
		}
	}
}

static void select_exception(struct stacks *stacks, struct range where)
{
	struct found_exception found = exception_find(stacks->memory, where);
	if (!found.header)
		return;

	select_bytes(stacks, found.pointer / SEARCH_STEP_BYTES * SEARCH_STEP_BYTES, SEARCH_STEP_BYTES);
	select_bytes(stacks, found.header - 96, 96 + EXCEPTION_OBJECT_OFFSET);
	select_type(stacks, select_word(stacks, found.object - EXCEPTION_OBJECT_OFFSET + EXCEPTION_TYPE_OFFSET));
	/* One of the object's first words points to its text. */
	for (size_t i = 0; i < 4; i++)
		select_text(stacks, select_word(stacks, found.object + i * WORD));
}

/* A goroutine starts with the bounds of its stack, and its fifth word leads to its panic and that one's string. */
static void select_go_panic(struct stacks *stacks, uint64_t signal_context)
{
	const struct architecture *architecture = stacks->head->architecture;
	const size_t *saved = architecture->signals->registers;
	uint64_t goroutine = source_word(stacks->memory, signal_context + saved[architecture->calls->goroutine]);
	uint64_t pointer = source_word(stacks->memory, signal_context + saved[architecture->calls->stack_pointer]);
	struct range stack = { source_word(stacks->memory, goroutine), source_word(stacks->memory, goroutine + WORD) };
	if (!range_has(stack, pointer))
		return;

	select_bytes(stacks, goroutine, 2 * WORD);
	uint64_t panic = select_word(stacks, goroutine + 4 * WORD);
	for (size_t i = 0; panic && i < 3; i++) {
		uint64_t value = select_word(stacks, panic + i * WORD);
		select_bytes(stacks, value, 3 * WORD);
		select_bytes(stacks, source_word(stacks->memory, value),
		             MIN(source_word(stacks->memory, value + WORD), CLUE_TEXT_BYTES));
	}
}

/* A Location lies in the program's file. It has the pointer to a path there, its length, a line and a column. */
static bool is_rust_location(const struct stacks *stacks, uint64_t address)
{
	struct {
		uint64_t path, length;
		uint32_t line, column;
	} location;
	const struct core_file *file = core_notes_find_file(stacks->notes, address);
	return file && source_read(stacks->memory, &location, sizeof(location), address) >= 0 &&
	       range_has(file->memory, location.path) && location.length > strlen(".rs") &&
	       location.length < PATH_MAX && location.line > 0 && location.line < MAX_RUST_LINE &&
	       location.column > 0 && location.column < MAX_RUST_COLUMN;
}

/* A panic's text is a pointer with its length behind it, in the frames near the pointer to its Location. */
static void select_rust_panic(struct stacks *stacks, uint64_t stack_pointer)
{
	uint64_t words[RUST_PANIC_WORDS] = { 0 };
	size_t count = 0, location_index = RUST_PANIC_WORDS;
	while (count < COUNT(words) &&
	       source_read(stacks->memory, &words[count], WORD * 16, stack_pointer + count * WORD) >= 0)
		count += 16;

	for (size_t i = 0; i + 1 < count; i++) {
		if (is_rust_location(stacks, words[i])) {
			select_bytes(stacks, words[i], 4 * WORD);
			location_index = MIN(location_index, i);
		}
	}
	for (size_t i = 0; i + 1 < MIN(count, location_index + RUST_TEXT_REACH_WORDS) && location_index < count; i++) {
		uint64_t length = MIN(words[i + 1], CLUE_TEXT_BYTES);
		if (length > 0 && words[i + 1] <= MIB)
			select_bytes(stacks, words[i], align_up(words[i] + length, SOURCE_TEXT_STEP) - words[i]);
	}
}

/* A sanitizer's frames point to a copy of its report, in a mapping of its own. It starts with a line of "=". */
static void select_sanitizer_report(struct stacks *stacks, uint64_t stack_pointer)
{
	uint64_t words[REPORTER_WORDS];
	if (source_read(stacks->memory, words, sizeof(words), stack_pointer) < 0)
		return;
	FOREACH(word, words)
		if (*word != 0 && *word % BLOCK_BYTES == 0 &&
		    (uint16_t)source_word(stacks->memory, *word) == ('=' << 8 | '='))
			select_bytes(stacks, *word, CLUE_TEXT_BYTES);
}

bool starts_with_script_frame(const char *text)
{
	size_t end = 0;
	while ((unsigned char)text[end] >= ' ')
		end++;
	if (end > 0 && text[end - 1] == ')')
		end--;
	for (int numbers = 0; numbers < 2; numbers++) {
		size_t start = end;
		while (start > 0 && isdigit((unsigned char)text[start - 1]))
			start--;
		if (start == end || start < 2 || text[start - 1] != ':')
			return false;
		end = start - 1;
	}
	return true;
}

/* V8 ends with a trap, while its frames still point to the list of a script's frames that it has printed. */
static void select_script_frames(struct stacks *stacks, uint64_t stack_pointer)
{
	uint64_t words[REPORTER_WORDS];
	if (stacks->notes->signal == SIGABRT || source_read(stacks->memory, words, sizeof(words), stack_pointer) < 0)
		return;
	FOREACH(word, words) {
		char start[CLUE_TEXT_BYTES / 2] = "";
		if (*word % 16 == 0 && source_read(stacks->memory, start, sizeof(start) - 1, *word) >= 0 &&
		    starts_with_script_frame(start))
			select_text(stacks, *word);
	}
}

static void select_returned_frames(struct stacks *stacks, struct range stack)
{
	const struct segment *segment = core_head_find_segment(stacks->head, stack.start);
	if (segment)
		stacks_add(stacks,
		           (struct range){ MAX(segment->memory.start, sub_or_zero(stack.start, RETURNED_FRAMES_BYTES)),
		                           stack.start + WORD });
}

/* A frame pointer leads to the caller's, and then to the return address. */
static bool is_frame(const struct stacks *stacks, uint64_t frame)
{
	uint64_t address = core_notes_plain_address(stacks->notes, source_word(stacks->memory, frame + WORD));
	const struct segment *segment = core_head_next_segment(stacks->head, address);
	return segment && range_has(segment->memory, address) && (segment->flags & PF_X);
}

/* Go reports a fatal error from another stack than the one on which it happened. The frame pointers lead back. */
static void select_other_stack(struct stacks *stacks, const struct thread_stacks *crashed)
{
	uint64_t frame = stacks->notes->threads->frame_pointer;
	for (int i = 0; i < MAX_FRAME_HOPS && is_frame(stacks, frame); i++) {
		uint64_t next = source_word(stacks->memory, frame);
		bool is_known = range_has(crashed->current, frame) || range_has(crashed->interrupted, frame);
		if (!is_known && next > frame && is_frame(stacks, next)) {
			select_bytes(stacks, frame, OTHER_STACK_BYTES);
			return;
		}
		frame = next;
	}
}

static struct range top_of(struct range stack)
{
	return (struct range){ stack.start, MIN(stack.end, add_or_max(stack.start, EXCEPTION_REACH_BYTES)) };
}

void clues_select(struct stacks *stacks, const struct thread_stacks *crashed)
{
	select_returned_frames(stacks, crashed->current);
	if (stacks->head->word_bytes != WORD)
		return;

	uint64_t thread_pointer = stacks->notes->threads->thread_pointer;
	select_abort_message(stacks);
	select_exception(stacks, thread_variables(stacks->head->architecture, thread_pointer));
	select_exception(stacks, top_of(crashed->current));
	select_exception(stacks, top_of(crashed->interrupted));
	select_other_stack(stacks, crashed);
	select_sanitizer_report(stacks, stacks->notes->threads->stack_pointer);
	select_script_frames(stacks, stacks->notes->threads->stack_pointer);
	select_rust_panic(stacks, stacks->notes->threads->stack_pointer);
	if (crashed->signal_context && stacks->head->architecture->signals)
		select_go_panic(stacks, crashed->signal_context);
}
