/* The signature: the signal, and the top frames below whatever only reported the bug. */
#include "explain/signature.h"

#include "base/io.h"
#include "explain/names.h"

#define SIGNATURE_FRAMES 3
/* In a stripped program the frames that only report have no names, so it takes more to reach the bug. */
#define MAX_NAMES 20
#define REPORTING_DEPTH 32
#define RECURSION_REPEATS 4

/* The frames of the crash, each with its plain name or "". */
struct named_frames {
	const struct stack_frame *frames;
	struct text_list names;
	size_t first; /* that is past the signal handlers, and past what only reports */
	size_t end;   /* from here on, what is found depends on chance, or on whether the full core was kept */
};

static void named_frames_free(struct named_frames *named)
{
	text_list_free(&named->names);
}

static size_t skip_reporters(const struct tracing *tracing, const struct named_frames *named, size_t origin)
{
	/* A fault is a bug where it happens, even inside a function that reports another. */
	bool is_fault = tracing->is_fault && tracing->instruction != INSTRUCTION_TRAP;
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
		if (may_report &&
		    (name_only_reports(named->names.items[i]) || (named->frames[i].only_reports && i <= first + 1)))
			first = i + 1;
	}
	return first;
}

static size_t find_end(const struct tracing *tracing, const struct named_frames *named)
{
	/* The function that found its frame overrun has lost its return address, or may have. */
	bool is_overrun = false;
	FOREACH_N(name, named->names.items, named->first)
		is_overrun |= strstr(*name, "stack_chk_fail") != NULL;

	for (size_t i = named->first; i < named->names.count; i++) {
		const char *name = named->names.items[i];
		/* Such an address is of generated code, or was overwritten. */
		if (!named->frames[i].module && (i > named->first || tracing->stacks->language == LANGUAGE_JAVA))
			return i;
		if (streq(name, "runtime.asmcgocall") ||
		    (i > 0 && streq(named->names.items[i - 1], "main") && !streq(name, "main")))
			return i;
		if (is_overrun && !named->frames[i].is_inlined)
			return i + 1;
	}
	return named->names.count;
}

static struct named_frames name_frames(const struct tracing *tracing)
{
	const struct frames *native = &tracing->stacks->native;
	struct named_frames named = { .frames = native->items };
	size_t origin = 0;
	for (size_t i = 0; i < native->count; i++) {
		*APPEND(named.names.items, named.names.count) = name_make_plain(native->items[i].function ?: "");
		if (native->items[i].is_origin)
			origin = i;
	}
	named.first = skip_reporters(tracing, &named, origin);
	named.end = find_end(tracing, &named);
	return named;
}

static bool is_library(const struct named_frames *named, size_t index)
{
	assert(index < named->names.count);
	const struct stack_frame *frame = &named->frames[index];
	const char *name = named->names.items[index];
	/* A sanitizer's stand-in for a function of the C library has helpers with any names. */
	if (index + 1 < named->names.count && strstr(named->names.items[index + 1], "__interceptor_"))
		return true;
	return module_is_runtime(frame->module) || file_is_library(frame->file) || name_is_library(name) ||
	       name_of_helper(name) || (frame->is_inlined && !*name);
}

/* NULL for a frame that says nothing, such as one of generated code. */
static char *name_in_signature(const struct named_frames *named, size_t index)
{
	const struct stack_frame *frame = &named->frames[index];
	if (*named->names.items[index])
		return text_copy(named->names.items[index]);
	if (!frame->module)
		return NULL;

	/* A library changes with each update of the system, and the name of its file with it. */
	const char *file = path_basename(frame->module);
	if (module_is_installed_library(frame->module))
		return must(strndup(file, strstr(file, ".so") - file));
	if (frame->landmark)
		return text_format("%s%s", file, frame->landmark);
	return text_format("%s+0x%" PRIx64, file, frame->module_offset);
}

/* It takes the name, and says whether that is a new one. */
static bool add_name(struct text_list *names, char *name)
{
	AUTO_FREE char *taken = name, *printable = text_printable(name ?: "");
	if (!*printable || (names->count > 0 && streq(names->items[names->count - 1], printable)))
		return false;
	text_list_add(names, "%s", printable);
	return true;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static uint64_t times_on_stack(const struct named_frames *named, size_t index)
{
	uint64_t count = 0;
	for (size_t i = named->first; i < named->names.count; i++) {
		const struct stack_frame *frame = &named->frames[i];
		count += frame->address == named->frames[index].address && !frame->is_inlined;
		if (i >= index && i - index < frame->cycle_frames)
			return frame->cycle_count;
	}
	return count;
}

/* A runaway recursion may overflow at any point of its cycle, so it is known by the set of its functions. */
static void add_recursion(struct text_list *names, const struct named_frames *named)
{
	AUTO(text_list_free) struct text_list repeated = { 0 };
	for (size_t i = named->first; i < named->names.count; i++) {
		if (times_on_stack(named, i) >= RECURSION_REPEATS && !is_library(named, i))
			add_name(&repeated, name_in_signature(named, i));
		if (named->frames[i].cycle_frames > 0 || named->frames[i].omitted > 0)
			break;
	}
	if (repeated.count > 0)
		qsort(repeated.items, repeated.count, sizeof(char *), compare_names);
	FOREACH_N(name, repeated.items, MIN(repeated.count, (size_t)MAX_NAMES))
		add_name(names, text_copy(*name));
}

static void add_top_frames(struct text_list *names, const struct tracing *tracing, const struct named_frames *named)
{
	/* The helper that the program called is kept, and passed over. */
	size_t i = named->first;
	const char *helper = NULL;
	for (; i < named->end && is_library(named, i); i++)
		if (!name_is_sanitizer(named->names.items[i]))
			helper = name_of_helper(named->names.items[i]) ?: helper;
	add_name(names, text_copy_or_null(helper));

	size_t counted = 0;
	for (; i < named->end && counted < SIGNATURE_FRAMES && names->count < MAX_NAMES; i++) {
		if (is_library(named, i) || !add_name(names, name_in_signature(named, i)))
			continue;
		if (*named->names.items[i] ||
		    (tracing->is_fault && !module_is_installed_library(named->frames[i].module)))
			counted++;
	}
}

static bool is_script_library(const struct stack_frame *frame, enum language language)
{
	const char *function = frame->function ?: "", *file = frame->file ?: "";
	if (language == LANGUAGE_PYTHON)
		return strstr(file, "/lib/python3") || strstr(file, "/lib64/python3") || text_after(file, "<frozen ");
	if (language == LANGUAGE_JAVASCRIPT)
		return text_after(file, "node:");
	if (language == LANGUAGE_DOTNET)
		return text_after(function, "System.") || text_after(function, "Microsoft.");
	return text_after(function, "java.") || text_after(function, "jdk.") || text_after(function, "sun.");
}

static void add_script_frames(struct text_list *names, const struct stack *stack)
{
	size_t counted = 0;
	FOREACH_N(frame, stack->script.items, stack->script.count)
		if (counted < SIGNATURE_FRAMES && !is_script_library(frame, stack->language))
			counted += add_name(names, text_copy(frame->function ?: path_basename(frame->file ?: "")));
}

void signature_frames(const struct tracing *tracing, struct text_list *ret)
{
	*ret = (struct text_list){ 0 };
	if (tracing->stack_count == 0)
		return;
	AUTO(named_frames_free) struct named_frames named = name_frames(tracing);

	/* Whichever allocation comes next fails, so the frames say nothing. */
	FOREACH_N(name, named.names.items, named.first)
		if (streq(*name, "node::OOMErrorHandler"))
			add_name(ret, text_copy(*name));
	if (ret->count == 0 && tracing->is_overflow)
		add_recursion(ret, &named);
	/* These languages have frames only for an exception, of which the native ones say nothing. */
	enum language language = tracing->stacks->language;
	if (language == LANGUAGE_JAVASCRIPT || language == LANGUAGE_DOTNET)
		add_script_frames(ret, tracing->stacks);
	if (ret->count > 0)
		return;

	add_top_frames(ret, tracing, &named);
	/* Python's frames are not used: without the full core there are none, and the signature must be the same. */
	if (language == LANGUAGE_JAVA)
		add_script_frames(ret, tracing->stacks);

	/* The whole stack may be a runtime's own. */
	bool is_empty_so_far = ret->count == 0;
	for (size_t i = named.first; is_empty_so_far && i < named.names.count && ret->count < SIGNATURE_FRAMES; i++)
		add_name(ret, name_in_signature(&named, i));
}

char *signature_make(uint64_t signal_number, char *const *names, size_t count)
{
	AUTO_FREE char *text = text_format("%" PRIu64, signal_number);
	FOREACH_N(name, names, count)
		text_append(&text, "\n%s", *name);
	return text_format("%016" PRIx64, hash_text(text));
}

static char *describe_frame(const struct stack_frame *frame, const char *name)
{
	if (is_empty(name))
		return text_format("%s + 0x%" PRIx64, path_basename(frame->module ?: ""), frame->module_offset);
	char *text = text_format("%.200s", name);
	if (frame->file)
		text_append(&text, " at %.200s", frame->file);
	if (frame->file && frame->line > 0)
		text_append(&text, ":%" PRIu64, frame->line);
	return text;
}

size_t signature_first_frame(const struct tracing *tracing)
{
	AUTO(named_frames_free) struct named_frames named = name_frames(tracing);
	size_t index = named.first;
	while (index < named.end && is_library(&named, index))
		index++;
	return index;
}

char *location_find(const struct tracing *tracing)
{
	if (tracing->stack_count == 0)
		return NULL;
	const struct stack *stack = tracing->stacks;
	FOREACH_N(frame, stack->script.items, stack->script.count)
		if (frame->function && !is_script_library(frame, stack->language))
			return describe_frame(frame, frame->function);
	if (stack->script.count > 0 && stack->script.items->function)
		return describe_frame(stack->script.items, stack->script.items->function);

	AUTO(named_frames_free) struct named_frames named = name_frames(tracing);
	size_t fallback = SIZE_MAX;
	for (size_t i = named.first; i < named.end; i++) {
		if (!named.frames[i].module || is_library(&named, i))
			continue;
		if (!module_is_installed_library(named.frames[i].module))
			return describe_frame(&named.frames[i], named.names.items[i]);
		fallback = MIN(fallback, i);
	}
	if (fallback == SIZE_MAX)
		return NULL;
	return describe_frame(&named.frames[fallback], named.names.items[fallback]);
}

static void store_frame(struct record *record, const struct stack_frame *frame, uint64_t address, bool is_own)
{
	*APPEND(record->stack.items, record->stack.count) = (struct stored_frame){
		.address = address,
		.module = text_copy_or_null(frame->module),
		.function = text_copy_or_null(frame->function),
		.file = text_copy_or_null(frame->file),
		.line = frame->line > 0 && frame->line <= INT32_MAX ? frame->line : UNKNOWN,
		.own = is_own,
	};
}

void signature_store_stack(const struct tracing *tracing, struct record *record)
{
	AUTO_RECORD struct record *old = record_new(0);
	SWAP(record->stack, old->stack);
	if (tracing->stack_count == 0)
		return;

	AUTO(named_frames_free) struct named_frames named = name_frames(tracing);
	for (size_t i = 0; i < named.names.count; i++) {
		const struct stack_frame *frame = &named.frames[i];
		store_frame(record, frame, frame->address,
		            i >= named.first && frame->module && !is_library(&named, i) &&
		                    !module_is_installed_library(frame->module));
	}
	FOREACH_N(frame, tracing->stacks->script.items, tracing->stacks->script.count)
		store_frame(record, frame, UNKNOWN, !is_script_library(frame, tracing->stacks->language));
}
