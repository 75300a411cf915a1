/* Tells the program's own frames from those that only report, start or serve it. */
#include "explain/roles.h"

#include "base/io.h"
#include "explain/names.h"

#define REPORTING_DEPTH 32
/* A program whose only frame lies under so many of a library's has merely launched that. */
#define LAUNCHED_FRAMES 5

void named_frames_free(struct named_frames *named)
{
	text_list_free(&named->names);
}

enum role role_of_frame(const struct named_frames *named, size_t index)
{
	assert(index < named->names.count);
	const struct stack_frame *frame = &named->frames[index];
	const char *name = named->names.items[index];
	/* A sanitizer's stand-in for a function of the C library has helpers with any names. */
	if (index + 1 < named->names.count && strstr(named->names.items[index + 1], "__interceptor_"))
		return ROLE_RUNTIME;
	if (module_is_runtime(frame->module) || file_is_library(frame->file) || name_is_library(name) ||
	    name_of_helper(name) || (frame->is_inlined && !*name))
		return ROLE_RUNTIME;
	if (named->interpreter &&
	    (streq(frame->module, named->interpreter) || strstr(frame->module ?: "", "/lib-dynload/") ||
	     strstr(frame->module ?: "", "/libffi")))
		return ROLE_RUNTIME;
	if (module_is_installed_library(frame->module))
		return ROLE_INSTALLED;
	return ROLE_OWN;
}

enum role role_in_script(const struct stack_frame *frame, enum language language)
{
	const char *function = frame->function ?: "", *file = frame->file ?: "";
	bool is_runtime = text_after(function, "java.") || text_after(function, "jdk.") || text_after(function, "sun.");
	if (language == LANGUAGE_PYTHON && strstr(file, "-packages/"))
		return ROLE_INSTALLED;
	if (language == LANGUAGE_PYTHON)
		is_runtime =
			strstr(file, "/lib/python3") || strstr(file, "/lib64/python3") || text_after(file, "<frozen ");
	if (language == LANGUAGE_JAVASCRIPT)
		is_runtime = text_after(file, "node:");
	if (language == LANGUAGE_DOTNET)
		is_runtime = text_after(function, "System.") || text_after(function, "Microsoft.");
	if (is_runtime)
		return ROLE_RUNTIME;
	return ROLE_OWN;
}

/*
 * A program's own helpers for dying never return. Nor does its main loop, but that is entered from main() or as a
 * thread, and is handed no text.
 */
static size_t skip_helpers(const struct named_frames *named, size_t first)
{
	size_t start = first, count = named->names.count;
	while (start < count && role_of_frame(named, start) == ROLE_RUNTIME)
		start++;
	for (size_t i = start; i + 1 < count && named->frames[i].never_returns; i++) {
		const struct stack_frame *caller = &named->frames[i + 1];
		bool is_entered =
			role_of_frame(named, i + 1) == ROLE_RUNTIME || streq(named->names.items[i + 1], "main");
		if (caller->is_interrupted || streq(named->names.items[i], "main"))
			break;
		if (named->frames[i].takes_text || (!caller->never_returns && !is_entered))
			first = i + 1;
	}
	return first;
}

static size_t skip_reporters(const struct findings *findings, const struct named_frames *named, size_t origin)
{
	/* A fault is a bug where it happens, even inside a function that reports another. */
	bool is_fault = findings->is_fault && findings->instruction != INSTRUCTION_TRAP;
	if (is_fault && (origin + 1 >= named->names.count || !name_faults_on_purpose(named->names.items[origin])))
		return origin;

	size_t first = origin;
	bool may_report = true;
	for (size_t i = origin; i < MIN(origin + REPORTING_DEPTH, sub_or_zero(named->names.count, 1)); i++) {
		/* What some other signal interrupted has no part in it, unless that signal came from abort(). */
		if (i > origin && named->frames[i].is_interrupted)
			may_report = false;
		if (text_ends_with(named->names.items[i], "abort"))
			may_report = true;
		/* A language's code for panics has many names. */
		bool goes_on = i == first && i > origin && strcasestr(named->names.items[i], "panic") &&
		               (named->frames[i].never_returns || !named->frames[i].file) &&
		               !name_is_library(named->names.items[i - 1]);
		if (may_report && (name_only_reports(named->names.items[i]) || named->frames[i].called_as || goes_on))
			first = i + 1;
	}
	if (findings->own_signal != OWN_SIGNAL_OF_THIS_THREAD || findings->was_sent)
		return first;
	return skip_helpers(named, first);
}

static bool runs_python(const char *name)
{
	return strstr(name, "PyEval_Eval") || text_after(name, "PyRun_") || streq(name, "Py_RunMain");
}

static size_t find_end(const struct stack *stack, const struct named_frames *named)
{
	/* The function that found its frame overrun has lost its return address, or may have. */
	bool is_overrun = false;
	FOREACH_N(name, named->names.items, named->first)
		is_overrun |= strstr(*name, "stack_chk_fail") != NULL;

	for (size_t i = named->first; i < named->names.count; i++) {
		const char *name = named->names.items[i];
		/* Such an address is of generated code, or was overwritten. */
		if (!named->frames[i].module && (i > named->first || stack->language == LANGUAGE_JAVA))
			return i;
		/* The handler of a signal such as SIGTERM may have interrupted anything. */
		if (i > named->first && named->frames[i].is_interrupted)
			return i;
		/* Each compiler has its own names for the code that constructs the static objects. */
		if (i > named->first && (text_after(name, "__static_initialization") ||
		                         text_after(name, "__cxx_global") || text_after(name, "_GLOBAL__")))
			return i;
		if (streq(name, "runtime.asmcgocall") || (named->interpreter && runs_python(name)) ||
		    (i > 0 && streq(named->names.items[i - 1], "main") && !streq(name, "main")))
			return i;
		if (is_overrun && !named->frames[i].is_inlined)
			return i + 1;
	}
	return named->names.count;
}

struct named_frames name_frames(const struct findings *findings, const struct stack *stack)
{
	struct named_frames named = { .frames = stack->native.items };
	size_t origin = 0;
	FOREACH_N(frame, stack->native.items, stack->native.count) {
		if (frame->is_origin)
			origin = named.names.count;
		/* Without debug information, a lambda that was inlined has no frame of its own. */
		char *name = NULL;
		if (!frame->file)
			name = name_of_wrapped_lambda(frame->function ?: "");
		name = name ?: name_make_plain(frame->function ?: "");
		*APPEND(named.names.items, named.names.count) = name;
		if (stack->language == LANGUAGE_PYTHON && !named.interpreter && runs_python(name))
			named.interpreter = frame->module;
	}
	named.first = origin;
	if (stack == findings->stacks)
		named.first = skip_reporters(findings, &named, origin);
	named.end = find_end(stack, &named);
	return named;
}

size_t first_frame_of_program(const struct findings *findings)
{
	AUTO(named_frames_free) struct named_frames named = name_frames(findings, findings->stacks);
	size_t index = named.first;
	while (index < named.end && role_of_frame(&named, index) == ROLE_RUNTIME)
		index++;
	return index;
}

char *frame_describe(const struct stack_frame *frame, const char *name)
{
	if (frame->is_generated)
		return text_copy("generated code");
	if (is_empty(name) && frame->module)
		return text_format("%s + 0x%" PRIx64, path_basename(frame->module), frame->module_offset);
	char *text = text_format("%.200s", is_empty(name) ? "??" : name);
	if (frame->file)
		text_append(&text, " at %.200s", frame->file);
	if (frame->file && frame->line > 0)
		text_append(&text, ":%" PRIu64, frame->line);
	return text;
}

/* Goes through the frames from the innermost, and chooses the first own one. Failing that, a library's will do. */
struct choice {
	const struct stack_frame *own, *installed;
	size_t installed_count; /* before the own one */
	bool has_more_own;
};

static void offer(struct choice *choice, const struct stack_frame *frame, enum role role)
{
	if (role == ROLE_OWN && choice->own)
		choice->has_more_own |= !streq(frame->function, "_start");
	if (role == ROLE_OWN && !choice->own)
		choice->own = frame;
	if (role == ROLE_INSTALLED && !choice->own && choice->installed_count++ == 0)
		choice->installed = frame;
}

static const struct stack_frame *chosen(struct choice choice)
{
	if (!choice.has_more_own && choice.installed_count >= LAUNCHED_FRAMES)
		return choice.installed;
	return choice.own ?: choice.installed;
}

char *location_find(const struct findings *findings, const struct stack *stack)
{
	AUTO(named_frames_free) struct named_frames named = name_frames(findings, stack);
	struct choice in_script = { 0 }, in_native = { 0 };
	FOREACH_N(frame, stack->script.items, stack->script.count)
		if (frame->function || frame->file)
			offer(&in_script, frame, role_in_script(frame, stack->language));
	for (size_t i = named.first; i < named.end; i++)
		if (named.frames[i].module && (i + 1 < named.names.count || *named.names.items[i] || i == named.first))
			offer(&in_native, &named.frames[i], role_of_frame(&named, i));

	const struct stack_frame *caller = chosen(in_script) ?: stack->script.items, *frame = chosen(in_native);
	AUTO_FREE char *calling = NULL;
	if (caller)
		calling = frame_describe(caller, caller->function ?: "<anonymous>");
	if (!caller && named.first < named.names.count && named.frames[named.first].is_generated)
		frame = &named.frames[named.first];

	/* The frame that has sent the signal is the C library's, though in a static program nothing may say so. */
	if (frame == named.frames && !frame->function && stack == findings->stacks && findings->has_aborted)
		frame = NULL;

	/* Beside a script, native code counts only if it is an extension's, and has lines. */
	bool runs_extensions = stack->language == LANGUAGE_PYTHON || stack->language == LANGUAGE_JAVA;
	if (!frame ||
	    (caller && (!runs_extensions || !frame->file || streq(path_basename(frame->module), "libjvm.so"))))
		return TAKE(calling, NULL);
	char *text = frame_describe(frame, named.names.items[frame - named.frames]);
	if (calling)
		text_append(&text, ", called by %s", calling);
	return text;
}
