/* The C library: the text of a failed assertion, or of one of its own checks. */
#include <signal.h>

#include "runtime/printed.h"

#include "elfcore/clues.h"

/* __abort_msg points to a size of 32 bits, and the text behind it. Without symbols, the text is known by its looks. */
static char *read_abort_message(const struct scene *scene)
{
	uint64_t symbol = scene->symbols.find(scene->symbols.context, "libc", "__abort_msg");
	uint64_t message = source_word(scene->memory, symbol);
	FOREACH_N(range, scene->kept.items, scene->kept.count)
		if (symbol == 0 && is_abort_message(scene->memory, range->start))
			message = range->start;
	if (!scene->is_64_bit || message == 0)
		return NULL;
	return source_text(scene->memory, message + sizeof(uint32_t), MESSAGE_MAX_BYTES);
}

/* musl's "Assertion failed: TEST (FILE: FUNCTION: LINE)", and glibc's "PROGRAM: FILE:LINE: FUNCTION: Assertion `TEST'
 * failed." */
static bool is_own_assertion(const struct scene *scene, const char *line)
{
	const char *by_musl = text_after(line, "Assertion failed: ");
	if (by_musl)
		return scene_has_printed(scene, by_musl);

	const char *by_glibc = strstr(line, ": Assertion `");
	if (!by_glibc || !text_ends_with(by_glibc, "' failed."))
		return false;
	const char *start = by_glibc + strlen(": Assertion `");
	AUTO_FREE char *parts = text_format("%.*s: %.*s", (int)(by_glibc - line), line,
	                                    (int)sub_or_zero(strlen(start), strlen("' failed.")), start);
	return scene_has_printed(scene, line) || scene_has_printed(scene, parts);
}

/* musl keeps no text, but prints it. */
static char *find_printed_assertion(const struct scene *scene)
{
	for (const char *line = NULL; (line = scene_previous_line(scene, line));) {
		AUTO_FREE char *text = text_copy_line(line);
		if (is_own_assertion(scene, text))
			return TAKE(text, NULL);
		/* What the process has printed before its last line did not end it. */
		if (scene->output_is_own && *text)
			break;
	}
	return NULL;
}

static const char *classify(const char *message)
{
	static const char heap[] = "Heap corruption: malloc or free found its own data damaged, or memory freed twice.";
	static const struct {
		const char *start, *cause;
	} checks[] = {
		{ "free(", heap },
		{ "malloc", heap },
		{ "realloc(", heap },
		{ "double free", heap },
		{ "corrupted ", heap },
		{ "munmap_chunk(", heap },
		{ "mremap_chunk(", heap },
		{ "tcache_", heap },
		{ "Fatal glibc error: malloc", heap },
		{ "*** stack smashing", "A buffer on the stack was overrun." },
		{ "*** buffer overflow", "A function of the C library was about to overrun a buffer." },
	};

	if (strstr(message, "Assertion") && strstr(message, "failed"))
		return "An assertion failed.";
	FOREACH(check, checks)
		if (text_after(message, check->start))
			return check->cause;
	return "A check of the C library failed.";
}

static void explain(const struct scene *scene, struct explanation *ret)
{
	if (scene->signal != SIGABRT)
		return;
	ret->message = read_abort_message(scene);
	ret->kind = text_copy_or_null(strstr(ret->message ?: "", ": Assertion `"));
	if (!ret->message)
		ret->message = find_printed_assertion(scene);
	if (ret->message)
		ret->cause = classify(ret->message);
}

const struct runtime runtime_glibc = { .explain = explain };
