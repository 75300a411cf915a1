/* Go: the text of a panic or of a fatal error, from memory or else from the last output. */
#include "base/range.h"
#include "runtime/printed.h"

#define KIND_OFFSET 23 /* in a type */
#define KIND_MASK 31
#define KIND_BOOL 1
#define KIND_LAST_SIGNED 6
#define KIND_LAST_INTEGER 12
#define KIND_STRING 24
/* How far above the stack pointer the frame of runtime.throw may lie. */
#define THROW_REACH_WORDS 256

static char *read_string(const struct scene *scene, uint64_t header)
{
	uint64_t length = source_word(scene->memory, header + WORD_BYTES);
	char text[MESSAGE_MAX_BYTES + 1] = { 0 };
	if (length == 0 || length > GIB ||
	    source_read(scene->memory, text, MIN(length, MESSAGE_MAX_BYTES), source_word(scene->memory, header)) < 0)
		return NULL;
	return text_copy(text);
}

/* The runtime prints a number or a truth as it is, perhaps behind its type, and anything else as its address. */
static char *find_printed_value(const struct scene *scene, uint64_t type, unsigned kind, uint64_t address)
{
	uint64_t size_bytes = source_word(scene->memory, type), number = 0;
	AUTO_FREE char *value = text_format("0x%" PRIx64, address);
	if (kind >= KIND_BOOL && kind <= KIND_LAST_INTEGER && size_bytes > 0 && size_bytes <= WORD_BYTES &&
	    source_read(scene->memory, &number, size_bytes, address) >= 0) {
		unsigned unused_bits = 8 * (WORD_BYTES - size_bytes);
		if (kind == KIND_BOOL)
			text_set(&value, "%s", number ? "true" : "false");
		else if (kind <= KIND_LAST_SIGNED)
			text_set(&value, "%" PRId64, (int64_t)(number << unused_bits) >> unused_bits);
		else
			text_set(&value, "%" PRIu64, number);
	}

	AUTO_FREE char *converted = text_format("(%s)", value), *pointed = text_format(") %s", value);
	for (const char *line = NULL; (line = scene_previous_line(scene, line));) {
		AUTO_FREE char *text = text_copy_line(text_after(line, "panic: "));
		if (text && (streq(text, value) || text_ends_with(text, converted) || text_ends_with(text, pointed)))
			return TAKE(text, NULL);
	}
	return NULL;
}

/* By now the runtime has turned a value that was an error into a string. */
static char *read_panic(const struct scene *scene)
{
	struct range stack = { source_word(scene->memory, scene->goroutine),
		               source_word(scene->memory, scene->goroutine + WORD_BYTES) };
	uint64_t panic = source_word(scene->memory, scene->goroutine + 4 * WORD_BYTES);
	if (!scene->is_64_bit || !range_has(stack, scene->stack_pointer) || !range_has(stack, panic))
		return NULL;

	/* The value is a type and a pointer. Before Go 1.26 a pointer into the stack came first, or nil. */
	uint64_t first_word = source_word(scene->memory, panic);
	if (first_word == 0 || range_has(stack, first_word))
		panic += WORD_BYTES;
	uint8_t kind = 0;
	uint64_t type = source_word(scene->memory, panic), value = source_word(scene->memory, panic + WORD_BYTES);
	source_read(scene->memory, &kind, 1, type + KIND_OFFSET);
	if ((kind & KIND_MASK) != KIND_STRING)
		return find_printed_value(scene, type, kind & KIND_MASK, value);
	return read_string(scene, value);
}

/*
 * runtime.throw prints its text in a closure, which is still on the stack: the code's address, and then the string.
 * That of runtime.fatal may have one word between the two.
 */
static char *read_closure(const struct scene *scene, uint64_t start)
{
	for (uint64_t i = 0; i < THROW_REACH_WORDS; i++) {
		uint64_t place = start + i * WORD_BYTES;
		const char *name = scene->symbols.name_at(scene->symbols.context, source_word(scene->memory, place));
		if (!streq(name, "runtime.throw.func1") && !streq(name, "runtime.fatal.func1"))
			continue;
		if (source_word(scene->memory, place + 2 * WORD_BYTES) > MESSAGE_MAX_BYTES)
			place += WORD_BYTES;
		return read_string(scene, place + WORD_BYTES);
	}
	return NULL;
}

static char *read_fatal_error(const struct scene *scene)
{
	FOREACH_N(frame, scene->frames->items, scene->frames->count)
		if (scene->is_64_bit &&
		    (streq(frame->function, "runtime.throw") || streq(frame->function, "runtime.fatal")))
			return read_closure(scene, frame->stack_pointer);
	return NULL;
}

static void explain(const struct scene *scene, struct explanation *ret)
{
	if (scene_has_frame(scene, "runtime.fatalpanic")) {
		ret->message = read_panic(scene) ?: scene_printed_line(scene, "panic: ");
		ret->cause = "A Go panic.";
		if (scene_has_frame(scene, "runtime.panicmem") && strstr(ret->message ?: "", "nil pointer"))
			ret->cause = "A Go panic, from a null pointer or another bad address.";
	} else if (scene_has_frame(scene, "runtime.fatalthrow")) {
		ret->message = read_fatal_error(scene) ?: scene_printed_line(scene, "fatal error: ");
		ret->cause = "A fatal error of the Go runtime.";
		if (scene_has_frame(scene, "runtime.newstack") && strstr(ret->message ?: "", "stack overflow"))
			ret->cause = "A stack overflow in a goroutine.";
	}
}

const struct runtime runtime_go = { .explain = explain };
