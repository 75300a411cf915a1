/* Rust: no global holds a panic's message, so it comes from the last output. */
#include <signal.h>

#include "runtime/runtime.h"

#define PANIC_MARK " panicked at "
/* Of a stripped program, a panic is believed only if it is this close to the end of the output. */
#define MAX_LINES_AFTER_PANIC 6

/* The panic that says that another could not unwind is no news. */
static bool is_sequel(const char *panic)
{
	AUTO_FREE char *start = must(strndup(panic, strcspn(panic, "\n") + 64));
	return strstr(start, "panic in a function that cannot unwind") || strstr(start, "panic in a destructor");
}

/* What follows "thread 'NAME' panicked at " in the last such line. */
static const char *find_last_panic(const char *output)
{
	const char *found = NULL;
	for (const char *line = output; line; line = text_after(strchrnul(line, '\n'), "\n")) {
		const char *mark = memmem(line, strcspn(line, "\n"), PANIC_MARK, strlen(PANIC_MARK));
		if (mark && text_after(line, "thread '") && (!found || !is_sequel(mark)))
			found = mark + strlen(PANIC_MARK);
	}
	return found;
}

/* It is "PLACE:\nMESSAGE" since Rust 1.73, and "'MESSAGE', PLACE" before. */
static char *describe_panic(const char *panic)
{
	static const char *const ends[] = { "\nnote: run with", "\nstack backtrace:", "\nthread '",
		                            "\nfatal runtime error" };

	AUTO_FREE char *text = must(strndup(panic, 2 * MESSAGE_MAX_BYTES));
	FOREACH(end, ends) {
		char *found = strstr(text, *end);
		if (found)
			*found = '\0';
	}

	char *line_break = strstr(text, ":\n"), *quote = strrchr(text, '\'');
	if (*text == '\'' && quote != text && text_after(quote, "', "))
		return text_format("%.*s (at %s)", (int)(quote - text - 1), text + 1, text_trim(quote + strlen("', ")));
	if (line_break)
		return text_format("%s (at %.*s)", text_trim(line_break + strlen(":\n")), (int)(line_break - text),
		                   text);
	return TAKE(text, NULL);
}

static size_t count_lines(const char *text)
{
	size_t count = 0;
	for (; *text; text++)
		count += *text == '\n';
	return count;
}

static void explain(const struct scene *scene, struct explanation *ret)
{
	/* Before 1.56 an abort was an illegal instruction. */
	if (scene->signal != SIGABRT && scene->signal != SIGILL)
		return;

	const char *allocation = text_last_line_after(scene->output, "memory allocation of ");
	if (scene_has_frame(scene, "alloc::handle_alloc_error") || scene_has_frame(scene, "alloc::rust_oom")) {
		AUTO_FREE char *rest = text_copy_line(allocation);
		if (rest)
			ret->message = text_format("memory allocation of %s", rest);
		ret->cause = "Rust could not allocate memory.";
		return;
	}

	const char *panic = find_last_panic(scene->output);
	bool has_frames = scene_has_frame(scene, "core::panicking::") || scene_has_frame(scene, "panic_with_hook") ||
	                  scene_has_frame(scene, "rust_panic");
	bool is_stripped = !scene_has_frame(scene, "std::") && !scene_has_frame(scene, "assert_fail");
	if (!has_frames && !(panic && is_stripped && count_lines(panic) <= MAX_LINES_AFTER_PANIC))
		return;
	if (panic)
		ret->message = describe_panic(panic);
	ret->cause = "A Rust panic.";
}

const struct runtime runtime_rust = { .explain = explain };
