/* Before 3.13 the offsets are fixed for each minor version. From then on _PyRuntime starts with a table of them. */
#include "runtime/python_layout.h"

#include <stddef.h>

#define MAX_OFFSET (1024 * KIB)

#define OBJECTS(ascii_bytes, other_bytes)                                                     \
	.type = 8, .bytes_length = 16, .bytes_data = 32, .text_length = 16, .text_state = 32, \
	.ascii_data = (ascii_bytes), .other_data = (other_bytes), .text_kind_bit = 2

/* clang-format off */
static const struct python_layout fixed_layouts[] = {
	{
		.minor_version = 10, .first_interpreter = 32, .first_thread = 8,
		.next_thread = 8, .thread_id = 176, .native_id = NO_FIELD, .thread_frame = 24, .inner_frame = NO_FIELD,
		.previous = 24, .code = 32, .instruction = 96, .owner = NO_FIELD,
		.file = 104, .name = 112, .line_table = 120, .first_line = 40, OBJECTS(48, 72),
	},
	{
		.minor_version = 11, .first_interpreter = 40, .first_thread = 16,
		.next_thread = 8, .thread_id = 152, .native_id = 160, .thread_frame = 56, .inner_frame = 8,
		.previous = 48, .code = 32, .instruction = 56, .owner = 69,
		.file = 112, .name = 120, .line_table = 136, .first_line = 72, .bytecode = 184, OBJECTS(48, 72),
	},
	{
		.minor_version = 12, .first_interpreter = 40, .first_thread = 72,
		.next_thread = 8, .thread_id = 136, .native_id = 144, .thread_frame = 56, .inner_frame = 0,
		.previous = 8, .code = 0, .instruction = 56, .owner = 70,
		.file = 112, .name = 120, .line_table = 136, .first_line = 68, .bytecode = 192, OBJECTS(40, 56),
	},
};
/* clang-format on */

#define AT(field) offsetof(struct python_layout, field)

/* Where each offset stands in the tables of 3.13, 3.14 and 3.15. 0 where it is missing. */
static const struct {
	size_t field;
	uint64_t place[3];
} table_entries[] = {
	{ AT(first_interpreter), { 40, 40, 40 } }, { AT(next_interpreter), { 64, 64, 64 } },
	{ AT(first_thread), { 72, 72, 72 } },      { AT(next_thread), { 168, 192, 192 } },
	{ AT(thread_frame), { 184, 208, 208 } },   { AT(thread_id), { 192, 216, 240 } },
	{ AT(native_id), { 200, 224, 248 } },      { AT(previous), { 232, 256, 320 } },
	{ AT(code), { 240, 264, 328 } },           { AT(instruction), { 248, 272, 336 } },
	{ AT(owner), { 264, 288, 352 } },          { AT(copy_index), { 0, 304, 368 } },
	{ AT(copies), { 0, 392, 456 } },           { AT(file), { 280, 320, 384 } },
	{ AT(name), { 288, 328, 392 } },           { AT(line_table), { 304, 344, 408 } },
	{ AT(first_line), { 312, 352, 416 } },     { AT(bytecode), { 344, 384, 448 } },
	{ AT(type), { 360, 408, 472 } },           { AT(bytes_length), { 520, 600, 696 } },
	{ AT(bytes_data), { 528, 608, 704 } },     { AT(text_state), { 544, 624, 720 } },
	{ AT(text_length), { 552, 632, 728 } },    { AT(ascii_data), { 560, 640, 736 } },
};

static bool read_table(struct source memory, uint64_t runtime, struct python_layout *ret)
{
	unsigned version = source_word(memory, runtime + 8) >> 16;
	bool is_free_threaded = source_word(memory, runtime + 16);
	if (version < 0x030d || version > 0x030f)
		return false;

	*ret = (struct python_layout){ .minor_version = version & 0xff, .inner_frame = NO_FIELD, .text_kind_bit = 2 };
	FOREACH(entry, table_entries) {
		uint64_t place = entry->place[ret->minor_version - 13], offset = 0;
		if (place > 0)
			offset = source_word(memory, runtime + place);
		if (offset > MAX_OFFSET)
			return false;
		memcpy((char *)ret + entry->field, &offset, sizeof(offset));
	}
	ret->other_data = ret->ascii_data + 2 * WORD_BYTES;
	if (is_free_threaded && ret->minor_version >= 14)
		ret->text_kind_bit = 8;
	return true;
}

bool python_find_layout(struct source memory, uint64_t runtime, unsigned minor_version, struct python_layout *ret)
{
	char cookie[sizeof(PYTHON_COOKIE)] = "";
	source_read(memory, cookie, strlen(PYTHON_COOKIE), runtime);
	if (streq(cookie, PYTHON_COOKIE))
		return read_table(memory, runtime, ret);

	FOREACH(layout, fixed_layouts) {
		if (layout->minor_version == minor_version) {
			*ret = *layout;
			return true;
		}
	}
	return false;
}
