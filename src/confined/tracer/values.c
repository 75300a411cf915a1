/* A value is written as gdb writes it. One that cannot be read for sure is left out. */
#include "tracer/values.h"

#include <ctype.h>
#include <dwarf.h>

#include "explain/names.h"
#include "explain/roles.h"
#include "tracer/expression.h"

/* They start with the first that is the program's own. */
#define FRAMES_WITH_VALUES 5
#define MAX_VALUES_OF_FRAME 24
/* So far the thread is walked again, this time with its registers. */
#define MAX_LIVE_FRAMES 64

static bool is_signed(Dwarf_Die *type)
{
	uint64_t encoding = entry_number(type, DW_AT_encoding);
	return encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
}

/* Without typedefs and qualifiers. False if the entry has none. */
static bool find_type(Dwarf_Die *entry, Dwarf_Die *ret)
{
	return dwarf_formref_die(dwarf_attr_integrate(entry, DW_AT_type, &(Dwarf_Attribute){ 0 }), ret) &&
	       dwarf_peel_type(ret, ret) == 0;
}

static char *format_integer(uint64_t value, uint64_t bytes, bool has_sign)
{
	if (has_sign)
		return text_format("%" PRId64, (int64_t)number_extend(value, bytes, true));
	return text_format("%" PRIu64, value);
}

static char *format_enum(Dwarf_Die *type, uint64_t value, uint64_t bytes)
{
	FOREACH_CHILD(choice, type)
		if (dwarf_diename(choice) &&
		    number_extend(entry_number(choice, DW_AT_const_value), bytes, false) == value)
			return text_copy(dwarf_diename(choice));
	Dwarf_Die base;
	return format_integer(value, bytes, find_type(type, &base) && is_signed(&base));
}

/* NULL for a kind of number that is not known. */
static char *format_number(Dwarf_Die *type, uint64_t value, uint64_t bytes)
{
	union {
		uint64_t bits;
		float narrow;
		double wide;
	} number = { .bits = value };

	uint64_t encoding = entry_number(type, DW_AT_encoding);
	if (encoding == DW_ATE_float && bytes == sizeof(float))
		return text_format("%.9g", number.narrow);
	if (encoding == DW_ATE_float && bytes == sizeof(double))
		return text_format("%.17g", number.wide);
	if (encoding == DW_ATE_boolean && value <= 1)
		return text_copy(value ? "true" : "false");

	bool is_character = encoding == DW_ATE_signed_char || encoding == DW_ATE_unsigned_char;
	if (!is_character && !is_signed(type) && encoding != DW_ATE_unsigned && encoding != DW_ATE_boolean &&
	    encoding != DW_ATE_UTF)
		return NULL;
	char *text = format_integer(value, bytes, is_signed(type));
	if (is_character && value < 128 && isprint((int)value))
		text_append(&text, " '%c'", (int)value);
	return text;
}

/* NULL for one that is left out. */
static char *describe_variable(struct live_frame *frame, Dwarf_Die *variable)
{
	Dwarf_Die type;
	if (!find_type(variable, &type))
		return NULL;
	int kind = dwarf_tag(&type);
	bool is_reference = kind == DW_TAG_reference_type || kind == DW_TAG_rvalue_reference_type;
	uint64_t bytes = entry_number(&type, DW_AT_byte_size), value;
	if (kind == DW_TAG_pointer_type || is_reference)
		bytes = frame->image->head->word_bytes;
	else if ((kind != DW_TAG_base_type && kind != DW_TAG_enumeration_type) || bytes == 0 || bytes > sizeof(value))
		return NULL;

	enum found found = expression_read_variable(frame, variable, bytes, &value);
	if (found == FOUND_OPTIMIZED_OUT)
		return text_copy("<optimized out>");
	if (found != FOUND_VALUE)
		return NULL;
	value = number_extend(value, bytes, false);
	if (kind == DW_TAG_base_type)
		return format_number(&type, value, bytes);
	if (kind == DW_TAG_enumeration_type)
		return format_enum(&type, value, bytes);
	return text_format("%s0x%" PRIx64, is_reference ? "@" : "", value);
}

static void add_variables(struct live_frame *frame, Dwarf_Die *scope, int tag, size_t index, size_t limit,
                          struct findings *findings)
{
	FOREACH_CHILD(variable, scope) {
		if (dwarf_tag(variable) != tag || !dwarf_diename(variable) ||
		    dwarf_hasattr(variable, DW_AT_declaration) || findings->variable_count >= limit)
			continue;
		char *value = describe_variable(frame, variable);
		if (value)
			*APPEND(findings->variables, findings->variable_count) = (struct variable){
				.frame = index, .name = text_copy(dwarf_diename(variable)), .value = value
			};
	}
}

/* inner_calls is how many inlined calls lie inside the frame that has this index. */
static void add_frame(struct live_frame *frame, size_t inner_calls, size_t index, struct findings *findings)
{
	Dwarf_Die *scopes = frame->scopes.items;
	size_t end = frame->scopes.count, start = end;
	while (start > 0) {
		if (dwarf_tag(&scopes[--start]) == DW_TAG_lexical_block)
			continue;
		if (inner_calls-- == 0)
			break;
		end = start;
	}

	size_t limit = MIN(findings->variable_count + MAX_VALUES_OF_FRAME, FINDINGS_MAX_VALUES);
	if (start < end)
		add_variables(frame, &scopes[start], DW_TAG_formal_parameter, index, limit, findings);
	for (size_t i = start; i < end; i++)
		add_variables(frame, &scopes[i], DW_TAG_variable, index, limit, findings);
}

static const uint8_t *find_floats(const struct image *image, uint64_t tid)
{
	const struct call_layout *calls = image->head->architecture->calls;
	FOREACH_N(thread, image->notes->threads, image->notes->thread_count)
		if (thread->tid == tid &&
		    range_bytes(thread->float_registers) >= calls->float_offset + 16 * calls->float_count)
			return image->notes->raw + thread->float_registers.start + calls->float_offset;
	return NULL;
}

/* Gives their number. They end where a caller was only guessed, or a signal came between. */
static size_t walk_again(const struct image *image, const struct registers *start, struct live_frame *frames)
{
	AUTO_FREE struct registers *registers = must(calloc(MAX_LIVE_FRAMES, sizeof(*registers)));
	struct walk walk = unwind_thread(image, start, MAX_LIVE_FRAMES, registers);
	size_t count = 0;
	for (;
	     count < walk.count && walk.frames[count].found_by == FOUND_BY_TABLES && !walk.frames[count].is_interrupted;
	     count++) {
		frames[count] = (struct live_frame){ .image = image, .registers = registers[count] };
		if (count > 0) {
			frames[count].registers.known &= image->head->architecture->calls->kept_registers;
			frames[count - 1].caller = &frames[count];
		}
		uint64_t code = registers_code(&registers[count]);
		scopes_find(image_module(image, code), code, &frames[count].scopes);
	}
	free(walk.frames);
	return count;
}

void values_find(const struct image *image, const struct walk *walk, uint64_t tid, struct findings *findings)
{
	const struct call_layout *calls = image->head->architecture->calls;
	if (!calls)
		return;
	AUTO_FREE struct live_frame *live = must(calloc(MAX_LIVE_FRAMES, sizeof(*live)));
	size_t live_count = walk_again(image, &walk->origin_registers, live);
	if (walk->caught.number == UNKNOWN)
		live->floats = find_floats(image, tid);

	const struct frames *shown = &findings->stacks->native;
	size_t first = first_frame_of_program(findings);
	for (size_t i = first; i < MIN(first + FRAMES_WITH_VALUES, shown->count); i++) {
		const struct stack_frame *frame = &shown->items[i];
		size_t inner_calls = 0;
		while (inner_calls < i && shown->items[i - 1 - inner_calls].is_inlined)
			inner_calls++;
		FOREACH_N(each, live, live_count)
			if (each->registers.pc == frame->address &&
			    each->registers.values[calls->stack_pointer] == frame->stack_pointer &&
			    !module_is_runtime(frame->module))
				add_frame(each, inner_calls, i, findings);
	}
}
