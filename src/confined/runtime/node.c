/* Node and V8: a fatal error, or an exception under --abort-on-uncaught-exception. Without that there is no core. */
#include <signal.h>

#include "elfcore/clues.h"
#include "runtime/reports.h"

/* V8_Fatal keeps its text on the stack between these two words. */
#define START_MARK 0xdecade10
#define END_MARK 0xdecade11
#define MARKED_TEXT_BYTES 512
#define STACK_REACH_WORDS 2048
#define UNCAUGHT_MARK "Uncaught "
#define FRAME_INDENT "    at "
#define FRAMES_MARK "\n\nFROM\n"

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

/* "FUNCTION (FILE:LINE:COLUMN)", or only the place. False if the line is neither. */
static bool add_frame(struct frames *frames, char *line)
{
	char *bracket = strstr(line, " ("), *file = line;
	if (bracket && text_ends_with(line, ")"))
		file = bracket + strlen(" (");
	char *column = strrchr(file, ':'), *number = NULL;
	if (column)
		number = memrchr(file, ':', column - file);
	if (file == line && (!number || text_ends_with(line, ")")))
		return false;

	struct stack_frame *frame = APPEND(frames->items, frames->count);
	if (file != line)
		frame->function = must(strndup(line, bracket - line));
	if (number) {
		frame->file = must(strndup(file, number - file));
		frame->line = strtoull(number + 1, NULL, 10);
	}
	return true;
}

static struct frames read_frames(const char *text)
{
	struct frames frames = { 0 };
	AUTO_FREE char *lines = text_copy(text);
	for (char *rest = lines, *line; (line = strsep(&rest, "\n")) && frames.count < STACK_MAX_FRAMES;)
		if (!add_frame(&frames, (char *)text_after(line, FRAME_INDENT) ?: line))
			break;
	return frames;
}

/*
 * The list of frames was put together in a buffer, to whose start and end the stack still points. Behind the end lie
 * old bytes. NULL if it is not at hand.
 */
static char *find_list_of_frames(const struct scene *scene)
{
	const struct evidence *evidence = scene_evidence(scene);
	const struct evidence_block *longest = NULL;
	FOREACH_N(block, evidence->blocks, evidence->count)
		if (starts_with_script_frame(block->bytes) &&
		    (!longest || strlen(block->bytes) > strlen(longest->bytes)))
			longest = block;
	if (!longest)
		return NULL;

	size_t length = strcspn(longest->bytes, "\n");
	while (longest->bytes[length] && !scene_has_number(scene, longest->address + length))
		length++;
	return must(strndup(longest->bytes, length));
}

/* Without the heap the message is not at hand. A report with this very list of frames is then taken for the process's.
 */
static char *find_message_by_frames(const struct scene *scene, const char *list)
{
	for (const char *line = NULL; (line = scene_previous_line(scene, line));) {
		const char *frames = text_after(strchrnul(line, '\n'), FRAMES_MARK);
		if (frames && text_after(line, UNCAUGHT_MARK) && strncmp(frames, list, strcspn(list, "\n")) == 0)
			return text_copy_line(text_after(line, UNCAUGHT_MARK));
	}
	return NULL;
}

static void explain_exception(const struct scene *scene, struct explanation *ret)
{
	static const struct report_form form = { .mark = UNCAUGHT_MARK, .pattern = "^" UNCAUGHT_MARK "(.+)" };

	AUTO_FREE char *list = find_list_of_frames(scene);
	/* V8 holds its strings by pointers to pointers. */
	scene_widen_evidence(scene);
	AUTO(report_free) struct report report = report_find(scene, &form);
	if (!report.message && list)
		report.message = find_message_by_frames(scene, list);
	if (!list && report.rest && strstr(report.rest, FRAMES_MARK))
		list = text_copy(strstr(report.rest, FRAMES_MARK) + strlen(FRAMES_MARK));
	*ret = (struct explanation){ .message = TAKE(report.message, NULL),
		                     .cause = "A JavaScript exception was not caught.",
		                     .language = LANGUAGE_JAVASCRIPT,
		                     .frames = read_frames(list ?: "") };
}

/* An exception that has rejected a promise is printed by Node itself, with its version below, before it aborts. */
static void explain_rejection(const struct scene *scene, struct explanation *ret)
{
	const char *line = NULL;
	while ((line = scene_previous_line(scene, line)) && !text_after(line, "Node.js v"))
		continue;
	while (line && (line = scene_previous_line(scene, line))) {
		const char *frames = text_after(strchrnul(line, '\n'), "\n");
		if (!text_after(frames, FRAME_INDENT) || text_after(line, FRAME_INDENT))
			continue;
		AUTO_FREE char *message = text_copy_line(line), *first = text_copy_line(frames + strlen(FRAME_INDENT));
		if (scene_has_printed(scene, first) || heap_has_text(scene, message))
			*ret = (struct explanation){ .message = TAKE(message, NULL),
				                     .cause = "A JavaScript exception was not caught.",
				                     .language = LANGUAGE_JAVASCRIPT,
				                     .frames = read_frames(frames) };
		return;
	}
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
	} else if (scene_has_frame(scene, "v8::base::OS::Abort") &&
	           (scene_has_frame(scene, "Isolate::CreateMessageOrAbort") ||
	            scene_has_frame(scene, "Isolate::Throw"))) {
		explain_exception(scene, ret);
	} else if (scene->is_own_abort && scene_has_frame(scene, "node::")) {
		explain_rejection(scene, ret);
	}
}

const struct runtime runtime_node = { .explain = explain };
