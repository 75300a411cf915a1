/* Node and V8: a fatal error. JavaScript's own exceptions end the process without a core. */
#include <signal.h>

#include "runtime/printed.h"

/* V8_Fatal keeps its text on the stack between these two words. */
#define START_MARK 0xdecade10
#define END_MARK 0xdecade11
#define MARKED_TEXT_BYTES 512
#define STACK_REACH_WORDS 2048

static char *read_marked_text(const struct scene *scene)
{
	for (uint64_t i = 0; scene->is_64_bit && i < STACK_REACH_WORDS; i++) {
		uint64_t text = scene->stack_pointer + (i + 1) * WORD_BYTES;
		if (source_word(scene->memory, text - WORD_BYTES) == START_MARK &&
		    source_word(scene->memory, text + MARKED_TEXT_BYTES) == END_MARK)
			return source_text(scene->memory, text, MARKED_TEXT_BYTES);
	}
	return NULL;
}

/* Node names its PID before the assertion: on the same line, or in later versions on the one before. */
static char *find_assertion(const struct scene *scene)
{
	AUTO_FREE char *mark = text_format("[%" PRIu64 "]: ", scene->pid);
	for (const char *line = NULL; (line = scene_previous_line(scene, line));) {
		const char *end = strchrnul(line, '\n'), *next_end = strchrnul(end + (*end == '\n'), '\n');
		const char *assertion = memmem(line, next_end - line, "Assertion ", strlen("Assertion "));
		if (assertion && memmem(line, MIN(end - line, assertion - line), mark, strlen(mark)))
			return text_copy_line(assertion);
	}
	return NULL;
}

static void explain(const struct scene *scene, struct explanation *ret)
{
	if (scene_has_frame(scene, "V8_Fatal")) {
		ret->message = read_marked_text(scene);
		ret->cause = "A fatal error of V8.";
	} else if (scene_has_frame(scene, "node::OOMErrorHandler") ||
	           scene_has_frame(scene, "FatalProcessOutOfMemory")) {
		ret->message = scene_printed_line(scene, "FATAL ERROR: ");
		ret->cause = "Node ran out of memory.";
	} else if (scene_has_frame(scene, "node::OnFatalError")) {
		ret->message = scene_printed_line(scene, "FATAL ERROR: ");
		ret->cause = "A fatal error of Node.";
	} else if (scene_has_frame(scene, "node::Assert")) {
		ret->message = find_assertion(scene);
		ret->cause = "An assertion of Node failed.";
	}
}

const struct runtime runtime_node = { .explain = explain };
