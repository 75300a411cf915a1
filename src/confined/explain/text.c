/* The text of a trace. A frame's line starts as systemd-coredump's does. */
#include "explain/text.h"

#include "base/io.h"
#include "base/map.h"
#include "explain/names.h"
#include "explain/roles.h"

#define MAX_TEXT_BYTES (512 * KIB)
#define MAX_LISTED_THREADS 8
#define MAX_LISTED_NAMES 64
/* Of the overview. */
#define BRIEF_FRAMES 12U
#define BRIEF_STACKS 12U

static PRINTF(2) void put_line(FILE *out, const char *format, ...)
{
	char line[2048];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	AUTO_FREE char *printable = text_printable(line);
	fprintf(out, "%s\n", printable);
}

static const char *thread_name(const struct record *record, uint64_t tid)
{
	FOREACH_N(thread, record->thread_names.items, record->thread_names.count)
		if (thread->tid == tid)
			return thread->name;
	return NULL;
}

static char *list_threads(const struct stack *stack, const struct record *record)
{
	char *text = NULL;
	FOREACH_N(tid, stack->tids, stack->thread_count) {
		if (text)
			text_append(&text, ", ");
		text_append(&text, "%" PRIu64, *tid);
		if (thread_name(record, *tid))
			text_append(&text, " %s", thread_name(record, *tid));
	}
	return text;
}

/* Each name once. NULL if the names are not known. */
static char *list_names(const struct stack *stack, const struct record *record)
{
	AUTO(map_free) struct map listed = { 0 };
	char *text = NULL;
	FOREACH_N(tid, stack->tids, MIN(stack->thread_count, (size_t)THREAD_NAMES_MAX)) {
		const char *name = thread_name(record, *tid);
		if (!name || !map_add_new(&listed, name))
			continue;
		if (text)
			text_append(&text, ", ");
		if (listed.count > MAX_LISTED_NAMES) {
			text_append(&text, "and others");
			break;
		}
		text_append(&text, "%s", name);
	}
	return text;
}

/* "thread 4711 (writer)", "2 threads (4712 a, 4713 b)" or "900 threads (worker)" */
static char *describe_threads(const struct stack *stack, const struct record *record)
{
	if (stack->is_of_goroutines && stack->thread_count == 1)
		return text_format("goroutine %" PRIu64, stack->tids[0]);
	if (stack->is_of_goroutines)
		return text_format("%zu goroutines, such as %" PRIu64, stack->thread_count, stack->tids[0]);

	char *text = text_format("%zu threads", stack->thread_count);
	AUTO_FREE char *names = NULL;
	if (stack->thread_count == 1) {
		text_set(&text, "thread %" PRIu64, stack->tids[0]);
		names = text_copy_or_null(thread_name(record, stack->tids[0]));
	} else if (stack->thread_count <= MAX_LISTED_THREADS) {
		names = list_threads(stack, record);
	} else {
		names = list_names(stack, record);
	}
	if (names)
		text_append(&text, " (%s)", names);
	return text;
}

static void put_frame(FILE *out, size_t number, const struct stack_frame *frame, bool is_native)
{
	static const char *const marks[] = {
		[FOUND_BY_TABLES] = "",
		[FOUND_BY_FRAME_POINTER] = " [found by frame pointer]",
		[FOUND_BY_SCANNING] = " [found by scanning]",
	};

	AUTO_FREE char *line = text_format("#%-2zu", number);
	if (is_native)
		text_append(&line, " 0x%016" PRIx64, frame->address);
	text_append(&line, " %.400s", frame->function ?: "??");
	if (frame->is_generated)
		text_append(&line, " (generated code)");
	if (frame->module)
		text_append(&line, " (%.80s + 0x%" PRIx64 ")", path_basename(frame->module), frame->module_offset);
	if (frame->file)
		text_append(&line, " at %.200s", frame->file);
	if (frame->file && frame->line > 0)
		text_append(&line, ":%" PRIu64, frame->line);
	if (frame->is_inlined)
		text_append(&line, " [inlined]");
	else if (frame->is_tail_call)
		text_append(&line, " [tail call]");
	put_line(out, "%s%s", line, marks[frame->found_by]);
}

static void put_frames(FILE *out, const struct frames *frames, bool is_native)
{
	for (size_t i = 0; i < frames->count; i++) {
		const struct stack_frame *frame = &frames->items[i];
		if (frame->is_interrupted)
			put_line(out, "    (A signal arrived here. The frames above are its handler's.)");
		put_frame(out, i, frame, is_native);
		if (frame->cycle_frames == 1)
			put_line(out, "    (The frame above is there %" PRIu64 " times in a row.)", frame->cycle_count);
		else if (frame->cycle_frames > 1)
			put_line(out, "    (The %" PRIu64 " frames above are there %" PRIu64 " times in a row.)",
			         frame->cycle_frames, frame->cycle_count);
		if (frame->omitted > 0)
			put_line(out, "    (%" PRIu64 " frames are left out here.)", frame->omitted);
	}
}

static const char *const languages[] = {
	[LANGUAGE_PYTHON] = "Python",
	[LANGUAGE_JAVA] = "Java",
	[LANGUAGE_JAVASCRIPT] = "JavaScript",
	[LANGUAGE_DOTNET] = ".NET",
};

static void put_stack(FILE *out, const struct stack *stack, const struct record *record)
{
	AUTO_FREE char *threads = describe_threads(stack, record);
	if (stack->language != LANGUAGE_NONE) {
		put_line(out, "%s frames of %s:", languages[stack->language], threads);
		put_frames(out, &stack->script, false);
		fputc('\n', out);
	}
	put_line(out, "Stack trace of %s:", threads);
	put_frames(out, &stack->native, true);
	if (stack->ends_early)
		put_line(out, "    (The trace ends early: the next caller could not be found.)");
}

char *findings_format(const struct findings *findings, const struct record *record)
{
	char *text = NULL;
	size_t length;
	FILE *out = must(open_memstream(&text, &length));
	uint64_t hidden_threads = findings->hidden_threads;
	FOREACH_N(stack, findings->stacks, findings->stack_count) {
		if ((uint64_t)ftell(out) > MAX_TEXT_BYTES) {
			hidden_threads += stack->thread_count;
			continue;
		}
		if (stack != findings->stacks)
			fputc('\n', out);
		put_stack(out, stack, record);
		if (stack == findings->stacks && findings->remark)
			put_line(out, "    (%s)", findings->remark);
	}
	if (hidden_threads > 0)
		fprintf(out, "\n%" PRIu64 " more threads are not shown.\n", hidden_threads);
	if (findings->hidden_goroutines > 0)
		fprintf(out, "\nUp to %" PRIu64 " more goroutines are not shown.\n", findings->hidden_goroutines);
	fclose(out);
	return text;
}

static void put_brief_frame(FILE *out, size_t number, const struct stack_frame *frame, const char *name)
{
	AUTO_FREE char *text = frame_describe(frame, name);
	if (frame->module && !frame->file && !is_empty(name))
		text_append(&text, " (%.80s)", path_basename(frame->module));
	if (frame->found_by != FOUND_BY_TABLES)
		text_append(&text, " [guessed]");
	if (frame->cycle_frames > 0)
		text_append(&text, " [in a recursion, %" PRIu64 " times]", frame->cycle_count);
	put_line(out, "#%-2zu %s", number, text);
}

/* Of the runtime's frames, only the one that the program has called is shown. Gives the number of lines. */
static size_t put_brief_native(FILE *out, const struct named_frames *named, size_t max_lines)
{
	size_t lines = 0, end = named->end;
	while (end > named->first + 1 && role_of_frame(named, end - 1) == ROLE_RUNTIME)
		end--;
	for (size_t i = sub_or_zero(named->first, 1); i < end; i++) {
		if (i + 1 < end && role_of_frame(named, i) == ROLE_RUNTIME &&
		    role_of_frame(named, i + 1) == ROLE_RUNTIME)
			continue;
		if (lines++ == max_lines) {
			put_line(out, "    (%zu more frames)", end - i);
			break;
		}
		put_brief_frame(out, i, &named->frames[i], named->names.items[i]);
	}
	return lines;
}

/* "pthread_cond_wait, from next_job at queue.c:31" */
static char *describe_doing(const struct findings *findings, const struct stack *stack)
{
	AUTO(named_frames_free) struct named_frames named = name_frames(findings, stack);
	AUTO_FREE char *place = location_find(findings, stack);
	const char *call = NULL;
	for (size_t i = named.first; i < named.end && role_of_frame(&named, i) == ROLE_RUNTIME; i++)
		if (*named.names.items[i] &&
		    (!call || (place && (module_is_runtime(named.frames[i].module) || stack->is_of_goroutines))))
			call = named.names.items[i];
	if (call && place)
		return text_format("%s, from %s", call, place);
	return text_copy(call ?: place ?: "??");
}

/* Threads that are doing the same are one line, even if they have come there on different ways. */
static void put_other_threads(FILE *out, const struct findings *findings, const struct record *record)
{
	AUTO(map_free) struct map doings = { 0 };
	bool has_goroutines = false;
	FOREACH_N(stack, findings->stacks, findings->stack_count)
		has_goroutines |= stack->is_of_goroutines;
	FOREACH_N(stack, findings->stacks + 1, findings->stack_count - 1) {
		AUTO_FREE char *doing = describe_doing(findings, stack), *place = location_find(findings, stack);
		bool is_of_go_itself = has_goroutines && !place;
		if (stack->is_named || is_of_go_itself)
			continue;
		struct map_entry *alike = map_add(&doings, doing);
		struct stack *joined = alike->pointer = alike->pointer ?: must(calloc(1, sizeof(*joined)));
		joined->is_of_goroutines = stack->is_of_goroutines;
		FOREACH_N(tid, stack->tids, stack->thread_count)
			*APPEND(joined->tids, joined->thread_count) = *tid;
	}

	uint64_t hidden_threads = findings->hidden_threads, lines = 0;
	if (doings.count > 0)
		fputs("\nOther threads:\n", out);
	FOREACH_ENTRY(alike, &doings)
	{
		struct stack *joined = alike->pointer;
		AUTO_FREE char *names = joined->is_of_goroutines ? text_copy("goroutines") : list_names(joined, record);
		if (lines++ >= BRIEF_STACKS)
			hidden_threads += joined->thread_count;
		else if (names)
			put_line(out, "%5zu  %.30s: %s", joined->thread_count, names, alike->key);
		else
			put_line(out, "%5zu  %s", joined->thread_count, alike->key);
		free(joined->tids);
	}
	if (hidden_threads > 0)
		put_line(out, "%5" PRIu64 "  elsewhere", hidden_threads);
}

static void put_brief_stack(FILE *out, const struct findings *findings, const struct stack *stack,
                            const struct record *record)
{
	AUTO(named_frames_free) struct named_frames named = name_frames(findings, stack);
	AUTO_FREE char *thread = describe_threads(stack, record);
	put_line(out, "Stack trace of %s:", thread);
	/* A JVM's own frames say nothing of what its program waits for. */
	size_t lines = 0;
	if (stack->language != LANGUAGE_JAVA || record->kind != KIND_SNAPSHOT)
		lines = put_brief_native(out, &named, stack->script.count > 0 ? BRIEF_FRAMES / 2 : BRIEF_FRAMES);
	if (lines > 0 && stack->script.count > 0)
		put_line(out, "%s frames:", languages[stack->language]);
	for (size_t i = 0; i < MIN(stack->script.count, BRIEF_FRAMES - lines); i++)
		put_brief_frame(out, i, &stack->script.items[i], stack->script.items[i].function);
}

char *findings_format_briefly(const struct findings *findings, const struct record *record)
{
	char *text = NULL;
	size_t length;
	FILE *out = must(open_memstream(&text, &length));
	FOREACH_N(stack, findings->stacks, findings->stack_count)
		if (stack == findings->stacks || stack->is_named)
			put_brief_stack(out, findings, stack, record);
	if (findings->remark)
		put_line(out, "    (%s)", findings->remark);
	put_other_threads(out, findings, record);
	fclose(out);
	return text;
}
