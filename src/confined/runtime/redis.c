/* Redis and Valkey: their log is no file that they keep open, so the reason comes from the stack. */
#include <ctype.h>

#include "runtime/printed.h"

#define PANIC_TEXT_BYTES 256
#define MAX_FRAME_BYTES (4 * KIB)

/* The frame that called the outermost function with this in its name, or NULL. */
static const struct stack_frame *find_caller(const struct scene *scene, const char *part)
{
	const struct stack_frame *found = NULL;
	FOREACH_N(frame, scene->frames->items, sub_or_zero(scene->frames->count, 1))
		if (strstr(frame->function ?: frame->called_as ?: "", part))
			found = frame + 1;
	return found;
}

/* The constant texts that the dying frames still point to, and that this caller has passed on. */
static struct text_list find_arguments(const struct scene *scene, const struct stack_frame *caller)
{
	struct text_list texts = { 0 };
	uint8_t code[CALL_SETUP_BYTES];
	if (!scene->calls || source_read(scene->memory, code, sizeof(code), caller->address - sizeof(code)) < 0)
		return texts;

	const struct evidence *evidence = scene_evidence(scene);
	FOREACH_N(block, evidence->blocks, evidence->count)
		if (isprint((unsigned char)*block->bytes) &&
		    scene->symbols.is_constant(scene->symbols.context, block->address) &&
		    scene->calls->passes_address(code, caller->address, block->address))
			text_list_add(&texts, "%s", block->bytes);
	return texts;
}

static bool is_source_file(const char *text)
{
	return text_ends_with(text, ".c") || text_ends_with(text, ".h");
}

/* The code before the call may also hold the text of another assertion. Then neither is given. */
static char *read_assertion(const struct scene *scene, const struct stack_frame *caller)
{
	AUTO(text_list_free) struct text_list texts = find_arguments(scene, caller);
	const char *test = NULL;
	FOREACH_N(text, texts.items, texts.count) {
		if (is_source_file(*text))
			continue;
		if (test)
			return NULL;
		test = *text;
	}
	if (!test)
		return NULL;
	return text_format("'%s' is not true", test);
}

/* The panic's frame has a buffer for its text, whose last byte is 0. No other text lies in that frame. */
static char *read_panic(const struct scene *scene, const struct stack_frame *caller)
{
	uint64_t start = caller[-1].stack_pointer;
	for (uint64_t at = start; at + PANIC_TEXT_BYTES <= caller->stack_pointer && at - start < MAX_FRAME_BYTES;
	     at += 16) {
		AUTO_FREE char *text = source_text(scene->memory, at, PANIC_TEXT_BYTES);
		AUTO_FREE char *printable = text_printable(text ?: "");
		if (strlen(printable) > WORD_BYTES && streq(text, printable))
			return TAKE(text, NULL);
	}
	return NULL;
}

static void explain(const struct scene *scene, struct explanation *ret)
{
	const struct stack_frame *asserting = find_caller(scene, "_serverAssert"),
				 *panicking = find_caller(scene, "_serverPanic");
	if (panicking) {
		ret->message = read_panic(scene, panicking);
		ret->cause = "The server panicked.";
	} else if (asserting) {
		ret->message = read_assertion(scene, asserting);
		ret->cause = "An assertion failed.";
	}
}

const struct runtime runtime_redis = { .explain = explain };
