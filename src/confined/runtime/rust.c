/* Rust: no global holds a panic's message, so it comes from the last output, and is proved by the stack. */
#include <signal.h>

#include "runtime/printed.h"

#define PANIC_MARK " panicked at "
#define MAX_LINES_AFTER_PANIC 6
#define ALLOCATION_MARK "memory allocation of "

struct panic {
	char *text, *place;
	uint64_t tid; /* which Rust prints since 1.91; or UNKNOWN */
};

static void panic_free(struct panic *panic)
{
	free(panic->text);
	free(panic->place);
}

/* It is "PLACE:\nTEXT" since Rust 1.73, and "'TEXT', PLACE" before. The text is NULL if the line starts no panic. */
static struct panic parse_panic(const char *line)
{
	static const char *const ends[] = { "\nnote: run with", "\nstack backtrace:", "\nthread '",
		                            "\nfatal runtime error" };

	struct panic panic = { .tid = UNKNOWN };
	const char *mark = memmem(line, strcspn(line, "\n"), PANIC_MARK, strlen(PANIC_MARK));
	if (!mark || !text_after(line, "thread '"))
		return panic;
	const char *bracket = memrchr(line, '(', mark - line);
	if (bracket && mark[-1] == ')')
		panic.tid = strtoull(bracket + 1, NULL, 10);

	AUTO_FREE char *rest = must(strndup(mark + strlen(PANIC_MARK), 2 * MESSAGE_MAX_BYTES));
	FOREACH(end, ends) {
		char *found = strstr(rest, *end);
		if (found)
			*found = '\0';
	}

	char *line_break = strstr(rest, ":\n"), *quote = strrchr(rest, '\'');
	if (*rest == '\'' && quote != rest && text_after(quote, "', ")) {
		panic.text = must(strndup(rest + 1, quote - rest - 1));
		panic.place = text_copy_line(quote + strlen("', "));
	} else if (line_break) {
		panic.text = text_copy(text_trim(line_break + strlen(":\n")));
		panic.place = must(strndup(rest, line_break - rest));
	}
	return panic;
}

/* The panic that says that another could not unwind is no news. */
static bool is_sequel(const struct panic *panic)
{
	return text_after(panic->text, "panic in a function that cannot unwind") ||
	       text_after(panic->text, "panic in a destructor");
}

/* The thread points to a Location: the pointer to its file and that one's length, and then the line and the column. */
static bool has_own_place(const struct scene *scene, const struct panic *panic)
{
	uint32_t numbers[2];
	size_t word_bytes = scene->is_64_bit ? sizeof(uint64_t) : sizeof(uint32_t);
	const char *column = strrchr(panic->place, ':'), *line = NULL;
	if (column)
		line = memrchr(panic->place, ':', column - panic->place);
	if (!line)
		return false;
	numbers[0] = strtoul(line + 1, NULL, 10);
	numbers[1] = strtoul(column + 1, NULL, 10);
	return scene_points_to(scene, numbers, sizeof(numbers), 2 * word_bytes);
}

/* Another process may have written right behind the text, so its lines count only as far as they are proved. */
static bool cut_to_own_text(const struct scene *scene, char *text)
{
	while (!scene_has_printed(scene, text)) {
		char *line_break = strrchr(text, '\n');
		if (!line_break)
			return false;
		*line_break = '\0';
	}
	return true;
}

/* How many panics the thread was in at once, not counting a sequel. A destructor may panic while the first unwinds. */
static unsigned count_panics(const struct scene *scene, const struct panic *last)
{
	bool is_second =
		text_after(last->text, "panic in a destructor") || strstr(scene->output, "panicked while panicking");
	return 1 + is_second;
}

/* The first of the thread's panics. NULL if none in the output is proved to be its own. */
static char *find_own_panic(const struct scene *scene)
{
	AUTO_FREE char *found = NULL;
	unsigned wanted = 1;
	for (const char *line = NULL; wanted > 0 && (line = scene_previous_line(scene, line));) {
		AUTO(panic_free) struct panic panic = parse_panic(line);
		if (!panic.text || (panic.tid != UNKNOWN && panic.tid != scene->tid))
			continue;

		/* A container's threads have the same IDs in each run, so only its last such panics count by them. */
		bool is_named = panic.tid == scene->tid && (found || has_own_place(scene, &panic));
		if (!cut_to_own_text(scene, panic.text) && !is_named)
			continue;
		bool has_place = scene->output_is_own || is_named || has_own_place(scene, &panic);
		if (!has_place && !found)
			continue;

		if (!found) {
			wanted = count_panics(scene, &panic);
			/* An earlier panic's text is in a box by now, to which the exception points. */
			scene_widen_evidence(scene);
			scene_widen_evidence(scene);
		}
		if (!is_sequel(&panic))
			wanted--;
		text_replace(&found, panic.text);
		if (has_place)
			text_append(&found, " (at %s)", panic.place);
	}
	return TAKE(found, NULL);
}

static char *find_own_allocation(const struct scene *scene)
{
	for (const char *line = NULL; (line = scene_previous_line(scene, line));) {
		uint64_t size_bytes = strtoull(text_after(line, ALLOCATION_MARK) ?: "0", NULL, 10);
		if (size_bytes > 0 && (scene->output_is_own || scene_has_number(scene, size_bytes)))
			return text_copy_line(line);
	}
	return NULL;
}

/* A stripped program may have survived a panic of its own, in another thread, long before it aborted. */
static bool ends_with_panic(const struct scene *scene)
{
	const char *line = NULL;
	for (size_t count = 0; count < MAX_LINES_AFTER_PANIC && (line = scene_previous_line(scene, line)); count++)
		if (text_after(line, "thread '"))
			return true;
	return !scene->output_is_own;
}

static void explain(const struct scene *scene, struct explanation *ret)
{
	/* Before 1.56 an abort was an illegal instruction. */
	if (scene->signal != SIGABRT && scene->signal != SIGILL)
		return;

	if (scene_has_frame(scene, "alloc::handle_alloc_error") || scene_has_frame(scene, "alloc::rust_oom")) {
		ret->message = find_own_allocation(scene);
		ret->cause = "Rust could not allocate memory.";
		return;
	}

	bool has_frames = scene_has_frame(scene, "core::panicking::") || scene_has_frame(scene, "panic_with_hook") ||
	                  scene_has_frame(scene, "rust_panic");
	bool is_stripped = !scene_has_frame(scene, "std::") && !scene_has_frame(scene, "assert_fail");
	if (has_frames || (is_stripped && ends_with_panic(scene)))
		ret->message = find_own_panic(scene);
	if (has_frames || ret->message)
		ret->cause = "A Rust panic.";
}

const struct runtime runtime_rust = { .explain = explain };
