/* Walks the frames of each of CPython's threads. */
#include "runtime/python_frames.h"

#include <wchar.h>

#include "runtime/python_layout.h"

#define MAX_INTERPRETERS 64
#define MAX_THREADS 4096
#define MAX_FRAMES_WALKED 100000 /* of all threads together */
#define MAX_TEXT_LENGTH 400U
#define MAX_LINE_TABLE_BYTES MIB
/* A frame whose owner is this or above only marks a call from C. */
#define OWNED_BY_INTERPRETER 3

struct python {
	struct source memory;
	struct python_layout layout;
	uint64_t code_type;
	size_t frames_walked;
};

static uint64_t field(const struct python *python, uint64_t object, uint64_t offset)
{
	if (offset == NO_FIELD)
		return 0;
	return source_word(python->memory, object + offset);
}

/* Its characters have 1, 2 or 4 bytes each, and follow the object. NULL for a string of any other form. */
static char *read_text(const struct python *python, uint64_t object)
{
	const struct python_layout *layout = &python->layout;
	uint64_t state = field(python, object, layout->text_state) >> layout->text_kind_bit, width = state & 7;
	uint64_t length = MIN(field(python, object, layout->text_length), MAX_TEXT_LENGTH);
	bool is_compact = state & 8, is_ascii = state & 16;
	uint64_t data = object + layout->other_data;
	if (is_ascii)
		data = object + layout->ascii_data;

	uint8_t raw[MAX_TEXT_LENGTH * 4];
	if (!is_compact || (width != 1 && width != 2 && width != 4) ||
	    source_read(python->memory, raw, length * width, data) < 0)
		return NULL;

	char *text = text_copy("");
	for (uint64_t i = 0; i < length; i++) {
		wchar_t character = 0;
		memcpy(&character, raw + i * width, width);
		char bytes[MB_LEN_MAX] = "?";
		size_t count = wcrtomb(bytes, character, &(mbstate_t){ 0 });
		if (count > sizeof(bytes))
			count = 1;
		text_append(&text, "%.*s", (int)count, bytes);
	}
	return text;
}

struct line_table {
	const uint8_t *next, *end;
	int64_t line;
};

/* In 3.10 each entry is a length of bytecode and a change of the line; -128 stands for no line. Gives 0 for none. */
static int64_t find_line_in_pairs(struct line_table table, uint64_t offset)
{
	for (uint64_t end = 0; table.end - table.next >= 2; table.next += 2) {
		int change = table.next[1];
		if (change > INT8_MAX)
			change -= 256;
		if (change != INT8_MIN)
			table.line += change;
		end += table.next[0];
		if (offset < end && change == INT8_MIN)
			return 0;
		if (offset < end)
			return table.line;
	}
	return 0;
}

/* Six bits to a byte, and the sign in the lowest bit. */
static int64_t read_signed(const struct line_table *table)
{
	uint64_t value = 0;
	for (unsigned i = 0; i < 5 && table->next + i < table->end; i++) {
		value |= (uint64_t)(table->next[i] & 63) << (6 * i);
		if (!(table->next[i] & 64))
			break;
	}
	if (value & 1)
		return -(int64_t)(value >> 1);
	return (int64_t)(value >> 1);
}

/* From 3.11 on, an entry starts with a byte that has the top bit, a form of 4 bits, and a length of 3. */
static int64_t find_line_in_locations(struct line_table table, uint64_t offset)
{
	enum {
		FORM_SAME_LINE = 10, /* and the next two are one and two lines on */
		FORM_NO_COLUMNS = 13,
		FORM_LONG = 14,
		FORM_NO_LINE = 15
	};

	for (uint64_t end = 0; table.next < table.end;) {
		unsigned start = *table.next++, form = start >> 3 & 15;
		if (!(start & 128))
			continue;
		if (form == FORM_NO_COLUMNS || form == FORM_LONG)
			table.line += read_signed(&table);
		else if (form >= FORM_SAME_LINE && form != FORM_NO_LINE)
			table.line += form - FORM_SAME_LINE;
		end += UINT64_C(2) * ((start & 7) + 1);
		if (offset < end && form == FORM_NO_LINE)
			return 0;
		if (offset < end)
			return table.line;
	}
	return 0;
}

/* Without the global lock, each thread has its own copy. They lie in an array, behind its size. */
static uint64_t find_bytecode(const struct python *python, uint64_t frame, uint64_t code)
{
	const struct python_layout *layout = &python->layout;
	if (layout->copies == 0)
		return code + layout->bytecode;
	uint64_t index = (uint32_t)field(python, frame, layout->copy_index);
	return field(python, field(python, code, layout->copies), (1 + index) * WORD_BYTES);
}

static int64_t find_line(const struct python *python, uint64_t frame, uint64_t code)
{
	const struct python_layout *layout = &python->layout;
	uint64_t bytes = field(python, code, layout->line_table),
		 instruction = field(python, frame, layout->instruction);
	uint64_t length = MIN(field(python, bytes, layout->bytes_length), MAX_LINE_TABLE_BYTES);
	AUTO_FREE uint8_t *raw = must(malloc(length + 1));
	if (source_read(python->memory, raw, length, bytes + layout->bytes_data) < 0)
		return 0;

	/* 3.10 counts instructions, and later versions point to one. */
	struct line_table table = { .next = raw,
		                    .end = raw + length,
		                    .line = (int32_t)field(python, code, layout->first_line) };
	if (layout->minor_version == 10)
		return find_line_in_pairs(table, UINT64_C(2) * (uint32_t)instruction);
	return find_line_in_locations(table, instruction - find_bytecode(python, frame, code));
}

static struct frames read_frames(struct python *python, uint64_t thread)
{
	const struct python_layout *layout = &python->layout;
	uint64_t frame = field(python, thread, layout->thread_frame);
	if (layout->inner_frame != NO_FIELD)
		frame = field(python, frame, layout->inner_frame);

	struct frames frames = { 0 };
	for (; frame && python->frames_walked++ < MAX_FRAMES_WALKED; frame = field(python, frame, layout->previous)) {
		if ((uint8_t)field(python, frame, layout->owner) >= OWNED_BY_INTERPRETER)
			continue;
		/* 3.14 uses the lowest bits of the pointer. */
		uint64_t code = field(python, frame, layout->code) & ~UINT64_C(3);
		python->code_type = python->code_type ?: field(python, code, layout->type);
		if (python->code_type == 0 || field(python, code, layout->type) != python->code_type)
			break;

		if (frames.count == STACK_MAX_FRAMES) {
			frames.items[frames.count - 1].omitted++;
			continue;
		}
		struct stack_frame found = {
			.function = read_text(python, field(python, code, layout->name)),
			.file = read_text(python, field(python, code, layout->file)),
			.line = MAX(find_line(python, frame, code), 0),
		};
		/* Since 3.13 the interpreter checks a constructor's result in a frame of its own, which has no file. */
		if (streq(found.function, "__init__") && streq(found.file, "__init__"))
			frame_free(&found);
		else
			*APPEND(frames.items, frames.count) = found;
	}
	return frames;
}

static void add_threads(struct python *python, uint64_t interpreter, struct script_threads *threads, size_t *walked)
{
	const struct python_layout *layout = &python->layout;
	for (uint64_t thread = field(python, interpreter, layout->first_thread); thread && ++*walked <= MAX_THREADS;
	     thread = field(python, thread, layout->next_thread)) {
		struct frames frames = read_frames(python, thread);
		if (frames.count > 0)
			*APPEND(threads->items, threads->count) = (struct script_thread){
				.tid = field(python, thread, layout->native_id),
				.control_block = field(python, thread, layout->thread_id),
				.language = LANGUAGE_PYTHON,
				.frames = frames,
				.state = thread,
			};
	}
}

bool python_read_threads(struct source memory, struct python_places places, struct script_threads *threads)
{
	struct python python = { .memory = memory, .code_type = places.code_type };
	if (!python_find_layout(memory, places.runtime, places.minor_version, &python.layout))
		return false;

	size_t walked = 0;
	uint64_t interpreter = field(&python, places.runtime, python.layout.first_interpreter);
	for (size_t i = 0; interpreter && i < MAX_INTERPRETERS; i++) {
		add_threads(&python, interpreter, threads, &walked);
		interpreter = field(&python, interpreter, python.layout.next_interpreter);
	}
	return true;
}

void python_find_threads(const struct scene *scene, struct script_threads *threads)
{
	const struct symbols *symbols = &scene->symbols;
	struct python_places places = { .runtime = symbols->find(symbols->context, "libpython", "_PyRuntime") };
	if (places.runtime == 0 || !scene->is_64_bit)
		return;

	/* Py_Version came with 3.11, and PyAIter_Check with 3.10. */
	uint64_t version = symbols->find(symbols->context, "libpython", "Py_Version");
	if (version)
		places.minor_version = source_word(scene->memory, version) >> 16 & 0xff;
	else if (symbols->find(symbols->context, "libpython", "PyAIter_Check"))
		places.minor_version = 10;
	places.code_type = symbols->find(symbols->context, "libpython", "PyCode_Type");

	bool is_known = python_read_threads(scene->memory, places, threads);
	if (!scene->has_heap && source_read(scene->memory, &(char){ 0 }, 1, places.runtime) < 0)
		text_replace(&threads->remark, PYTHON_NEEDS_CORE);
	else if (!is_known)
		text_replace(&threads->remark,
		             "Its Python frames are missing: the layout of this version of Python is not known.");
}
