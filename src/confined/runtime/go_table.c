/* The layouts are those of runtime/symtab.go and runtime/runtime2.go, for 64-bit programs. */
#include "runtime/go_table.h"

#include "base/text.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define MAX_NAME_BYTES 1000
#define MAX_TABLE_STEPS 100000
#define MAX_INLINE_DEPTH 32
#define CALLS_TO_TRY 32
#define NO_VALUE (-1)

/* Words of moduledata. */
enum {
	MODULE_NAMES = 1,
	MODULE_UNITS = 4,
	MODULE_FILES = 7,
	MODULE_VALUES = 10,
	MODULE_FUNCTIONS = 13,
	MODULE_LOWEST_CODE = 20,
	MODULE_TEXT = 22,
	/* One of these points to the functions' data. Which it is changes between versions, and nothing marks that. */
	MODULE_FIRST_CANDIDATE = 38,
	MODULE_LAST_CANDIDATE = 52,
};

/* Offsets in the description of a function. From the flags on, they are 4 less before Go 1.20. */
enum {
	FUNCTION_NAME = 4,
	FUNCTION_FRAME_SIZES = 16,
	FUNCTION_FILES = 20,
	FUNCTION_LINES = 24,
	FUNCTION_TABLE_COUNT = 28,
	FUNCTION_UNIT = 32,
	FUNCTION_FLAGS = 40, /* its ID, its flags, a gap, and the count of its data */
	FUNCTION_TABLES = 44,
};

#define FLAG_SWITCHES_STACK 2
#define INLINE_INDEX_TABLE 2
#define INLINE_TREE_DATA 3

/* 0 if it cannot be read. */
static uint32_t read_u32(const struct go_table *table, uint64_t address)
{
	uint32_t value = 0;
	if (source_read(table->file, &value, sizeof(value), address) < 0)
		return 0;
	return value;
}

static uint64_t module_word(struct source file, uint64_t module, uint64_t index)
{
	return source_word(file, module + index * sizeof(uint64_t));
}

/* The list has a start and a description for each function, and then the end of the last. */
static struct go_function function_at(const struct go_table *table, uint64_t index)
{
	return (struct go_function){
		.entry = table->text + read_u32(table, table->functions + 8 * index),
		.description = table->functions + read_u32(table, table->functions + 8 * index + 4),
	};
}

struct go_function go_table_find(const struct go_table *table, uint64_t address)
{
	uint64_t offset = address - table->text, low = 0, high = table->function_count;
	if (address < table->text || offset < read_u32(table, table->functions) ||
	    offset >= read_u32(table, table->functions + 8 * high))
		return (struct go_function){ 0 };

	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;
		if (read_u32(table, table->functions + 8 * middle) <= offset)
			low = middle;
		else
			high = middle;
	}
	return function_at(table, low);
}

static uint32_t read_field(const struct go_table *table, struct go_function function, uint64_t offset)
{
	if (table->is_old && offset >= FUNCTION_FLAGS)
		offset -= 4;
	return read_u32(table, function.description + offset);
}

static uint32_t read_varint(const struct go_table *table, uint64_t *place)
{
	uint32_t value = 0;
	for (unsigned shift = 0; shift < 32; shift += 7) {
		uint8_t byte = 0;
		source_read(table->file, &byte, 1, (*place)++);
		value |= (uint32_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			break;
	}
	return value;
}

/*
 * A table of values is pairs: a change of the value, with its sign in the lowest bit, and for how much code it
 * holds.
 */
static int64_t value_at(const struct go_table *table, struct go_function function, uint64_t field, uint64_t address)
{
	uint64_t offset = read_field(table, function, field), place = table->values + offset, end = function.entry;
	int64_t value = NO_VALUE;
	for (size_t step = 0; offset != 0 && step < MAX_TABLE_STEPS; step++) {
		uint32_t change = read_varint(table, &place);
		if (change == 0 && step > 0)
			break;
		if (change & 1)
			value -= (int64_t)(change >> 1) + 1;
		else
			value += change >> 1;
		end += (uint64_t)read_varint(table, &place) * table->instruction_bytes;
		if (address < end)
			return value;
	}
	return NO_VALUE;
}

char *go_function_name(const struct go_table *table, struct go_function function)
{
	return source_text(table->file, table->names + read_field(table, function, FUNCTION_NAME), MAX_NAME_BYTES);
}

uint64_t go_frame_bytes(const struct go_table *table, struct go_function function, uint64_t address)
{
	int64_t bytes = value_at(table, function, FUNCTION_FRAME_SIZES, address);
	if (bytes < 0 || (read_field(table, function, FUNCTION_FLAGS) >> 8 & FLAG_SWITCHES_STACK))
		return UNKNOWN;
	return bytes;
}

static struct stack_frame *add_place(const struct go_table *table, struct go_function function, uint64_t address,
                                     struct frames *frames)
{
	struct stack_frame *frame = APPEND(frames->items, frames->count);
	int64_t file = value_at(table, function, FUNCTION_FILES, address);
	int64_t line = value_at(table, function, FUNCTION_LINES, address);
	if (file < 0 || line < 0)
		return frame;

	uint32_t name = read_u32(table, table->units + 4 * (read_field(table, function, FUNCTION_UNIT) + file));
	frame->file = source_text(table->file, table->files + name, MAX_NAME_BYTES);
	frame->line = line;
	return frame;
}

/* 0 if the function has no inlined calls. */
static uint64_t find_inline_tree(const struct go_table *table, struct go_function function)
{
	uint64_t table_count = read_field(table, function, FUNCTION_TABLE_COUNT);
	if (table_count <= INLINE_INDEX_TABLE || read_field(table, function, FUNCTION_FLAGS) >> 24 <= INLINE_TREE_DATA)
		return 0;
	uint32_t offset = read_field(table, function, FUNCTION_TABLES + 4 * (table_count + INLINE_TREE_DATA));
	if (offset == UINT32_MAX)
		return 0;
	return table->function_data + offset;
}

/* An inlined call has a name, and the place of an instruction that counts as its caller's. False if it looks wrong. */
static bool read_inlined_call(const struct go_table *table, struct go_function function, uint64_t tree, uint64_t index,
                              char **ret_name, uint64_t *ret_caller)
{
	uint64_t fields = tree + 16 * index + 4;
	if (table->is_old)
		fields = tree + 20 * index + 12;
	uint64_t name = table->names + read_u32(table, fields);
	*ret_caller = function.entry + read_u32(table, fields + 4);

	char before = 1;
	source_read(table->file, &before, 1, name - 1);
	if (name >= table->units || (before != '\0' && name != table->names) ||
	    go_table_find(table, *ret_caller).entry != function.entry)
		return false;
	*ret_name = source_text(table->file, name, MAX_NAME_BYTES);
	return true;
}

/* Every program has the runtime's many inlined calls. Where other bytes are taken for them, some are absurd. */
static bool inlined_calls_make_sense(const struct go_table *table)
{
	size_t tried = 0;
	for (uint64_t i = 0; i < MIN(table->function_count, MAX_TABLE_STEPS) && tried < CALLS_TO_TRY; i++) {
		struct go_function function = function_at(table, i);
		uint64_t tree = find_inline_tree(table, function), caller = 0;
		if (tree == 0)
			continue;
		AUTO_FREE char *name = NULL;
		if (!read_inlined_call(table, function, tree, 0, &name, &caller))
			return false;
		/* Zeros would read as a call of the first function, from the very entry. */
		tried += caller != function.entry;
	}
	return tried == CALLS_TO_TRY;
}

bool go_table_open(struct go_table *ret, struct source file, uint64_t module)
{
	uint64_t header = module_word(file, module, 0), start = source_word(file, header);
	uint32_t magic = (uint32_t)start;
	if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || start >> 56 != sizeof(uint64_t))
		return false;

	*ret = (struct go_table){
		.file = file,
		.is_old = magic == MAGIC_1_18,
		.instruction_bytes = (uint8_t)(start >> 48),
		.text = module_word(file, module, MODULE_TEXT),
		.function_count = (uint32_t)module_word(file, header, 1),
		.names = module_word(file, module, MODULE_NAMES),
		.units = module_word(file, module, MODULE_UNITS),
		.files = module_word(file, module, MODULE_FILES),
		.values = module_word(file, module, MODULE_VALUES),
		.functions = module_word(file, module, MODULE_FUNCTIONS),
	};
	/* The header has the same places as offsets. */
	if (ret->names != header + module_word(file, header, 4) ||
	    ret->functions != header + module_word(file, header, 8) ||
	    module_word(file, module, MODULE_LOWEST_CODE) != ret->text + read_u32(ret, ret->functions))
		return false;

	for (uint64_t word = MODULE_FIRST_CANDIDATE; word <= MODULE_LAST_CANDIDATE; word++) {
		ret->function_data = module_word(file, module, word);
		if (inlined_calls_make_sense(ret))
			return true;
	}
	return false;
}

void go_add_frames(const struct go_table *table, struct go_function function, uint64_t address, struct frames *frames)
{
	uint64_t tree = find_inline_tree(table, function);
	for (size_t depth = 0; tree != 0 && depth < MAX_INLINE_DEPTH; depth++) {
		int64_t index = value_at(table, function, FUNCTION_TABLES + 4 * INLINE_INDEX_TABLE, address);
		char *name;
		uint64_t caller;
		if (index < 0 || !read_inlined_call(table, function, tree, index, &name, &caller))
			break;
		struct stack_frame *frame = add_place(table, function, address, frames);
		frame->function = name;
		frame->is_inlined = true;
		address = caller;
	}
	add_place(table, function, address, frames)->function = go_function_name(table, function);
}

/* Its lines are words between tabs: "mod PATH VERSION SUM" and "build KEY=VALUE". */
void go_parse_build_info(const char *text, char **ret_package, char **ret_version)
{
	const char *module = text_field(text, "mod\t"), *revision = text_field(text, "build\tvcs.revision=");
	if (!module)
		return;
	size_t length = strcspn(module, "\t\n");
	*ret_package = must(strndup(module, length));

	const char *version = text_after(module + length, "\t");
	if (!version || text_after(version, "(devel)"))
		version = revision;
	if (version)
		*ret_version = must(strndup(version, strcspn(version, "\t\n")));
}
