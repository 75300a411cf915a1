/* The signature: the signal, the kind of exception, and the top frames below whatever only reported the bug. */
#include "explain/signature.h"

#include "base/io.h"
#include "explain/names.h"
#include "explain/roles.h"

#define SIGNATURE_FRAMES 3
/* In a stripped program the frames that only report have no names, so it takes more to reach the bug. */
#define MAX_NAMES 20
#define RECURSION_REPEATS 4

/* The names that have been chosen, and their frames. A helper's name has none. */
struct chosen {
	struct text_list names;
	const struct stack_frame *frames[2 * MAX_NAMES];
};

static void chosen_free(struct chosen *chosen)
{
	text_list_free(&chosen->names);
}

/* It takes the name, and says whether that is a new one. */
static bool add_name(struct chosen *chosen, char *name, const struct stack_frame *frame)
{
	struct text_list *names = &chosen->names;
	AUTO_FREE char *taken = name, *printable = text_printable(name ?: "");
	if (!*printable || names->count == 2 * (size_t)MAX_NAMES ||
	    (names->count > 0 && streq(names->items[names->count - 1], printable)))
		return false;
	chosen->frames[names->count] = frame;
	text_list_add(names, "%s", printable);
	return true;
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

static int by_name(const void *a, const void *b, void *named)
{
	AUTO_FREE char *left = name_in_signature(named, *(const size_t *)a),
		       *right = name_in_signature(named, *(const size_t *)b);
	return strcmp(left ?: "", right ?: "");
}

/* A runaway recursion may overflow at any point of its cycle, so it is known by the set of its functions. */
static void add_recursion(struct chosen *chosen, struct named_frames *named)
{
	size_t repeated[STACK_MAX_FRAMES], count = 0;
	for (size_t i = named->first; i < named->names.count && count < COUNT(repeated); i++) {
		if (times_on_stack(named, i) >= RECURSION_REPEATS && role_of_frame(named, i) != ROLE_RUNTIME)
			repeated[count++] = i;
		if (named->frames[i].cycle_frames > 0 || named->frames[i].omitted > 0)
			break;
	}
	qsort_r(repeated, count, sizeof(*repeated), by_name, named);
	FOREACH_N(index, repeated, count)
		if (chosen->names.count < MAX_NAMES)
			add_name(chosen, name_in_signature(named, *index), &named->frames[*index]);
}

/*
 * A callback that calls another one leaves no trace once a compiler has made that call a jump, so it counts in no
 * build. That holds for plain C functions: other languages use pointers for calls that an optimizer makes direct.
 */
static bool is_between_pointers(const struct named_frames *named, size_t index)
{
	return named->frames[index].calls_pointer && index + 1 < named->end && named->frames[index + 1].calls_pointer &&
	       *named->names.items[index] && !strpbrk(named->names.items[index], ":.");
}

static void add_top_frames(struct chosen *chosen, const struct findings *findings, const struct named_frames *named)
{
	/* The helper that the program called is kept, and passed over. */
	size_t i = named->first;
	const char *helper = NULL;
	for (; i < named->end && role_of_frame(named, i) == ROLE_RUNTIME; i++)
		if (!name_is_sanitizer(named->names.items[i]))
			helper = name_of_helper(named->names.items[i]) ?: helper;
	add_name(chosen, text_copy_or_null(helper), NULL);

	size_t counted = 0;
	for (; i < named->end && counted < SIGNATURE_FRAMES && chosen->names.count < MAX_NAMES; i++) {
		enum role role = role_of_frame(named, i);
		if (role == ROLE_RUNTIME || (counted > 0 && is_between_pointers(named, i)) ||
		    !add_name(chosen, name_in_signature(named, i), &named->frames[i]))
			continue;
		if (*named->names.items[i] || (findings->is_fault && role == ROLE_OWN))
			counted++;
	}
}

/* The frames of a package count apart, so that its different callers are not taken for one. */
static void add_script_frames(struct chosen *chosen, const struct stack *stack)
{
	size_t counted[] = { [ROLE_OWN] = 0, [ROLE_INSTALLED] = 0, [ROLE_RUNTIME] = SIGNATURE_FRAMES };
	FOREACH_N(frame, stack->script.items, stack->script.count) {
		enum role role = role_in_script(frame, stack->language);
		if (counted[role] < SIGNATURE_FRAMES && (role == ROLE_OWN || counted[ROLE_OWN] == 0))
			counted[role] +=
				add_name(chosen, text_copy(frame->function ?: path_basename(frame->file ?: "")), frame);
	}
}

static struct chosen choose_frames(const struct findings *findings)
{
	struct chosen chosen = { 0 };
	if (findings->stack_count == 0 || findings->own_signal == OWN_SIGNAL_OF_UNKNOWN_THREAD)
		return chosen;
	AUTO(named_frames_free) struct named_frames named = name_frames(findings, findings->stacks);

	/* Whichever allocation comes next fails, so the frames say nothing. */
	FOREACH_N(name, named.names.items, named.first)
		if (streq(*name, "node::OOMErrorHandler"))
			add_name(&chosen, text_copy(*name), NULL);
	if (chosen.names.count == 0 && findings->is_overflow)
		add_recursion(&chosen, &named);
	/* These languages have frames only for an exception, of which the native ones say nothing. */
	enum language language = findings->stacks->language;
	if (language == LANGUAGE_JAVASCRIPT || language == LANGUAGE_DOTNET)
		add_script_frames(&chosen, findings->stacks);
	if (chosen.names.count > 0)
		return chosen;

	add_top_frames(&chosen, findings, &named);
	add_script_frames(&chosen, findings->stacks);

	/* The whole stack may be a runtime's own. */
	bool is_empty_so_far = chosen.names.count == 0;
	for (size_t i = named.first; is_empty_so_far && i < named.names.count && chosen.names.count < SIGNATURE_FRAMES;
	     i++)
		add_name(&chosen, name_in_signature(&named, i), NULL);
	return chosen;
}

void signature_frames(const struct findings *findings, struct text_list *ret)
{
	*ret = choose_frames(findings).names;
}

char *signature_make(uint64_t signal_number, char *const *names, size_t count)
{
	AUTO_FREE char *text = text_format("%" PRIu64, signal_number);
	FOREACH_N(name, names, count)
		text_append(&text, "\n%s", *name);
	return text_format("%016" PRIx64, hash_text(text));
}

/* Of the native frames' names alone. It leads to a bug that was remembered before signatures had more. */
static char *make_bare_signature(const struct findings *findings, const struct record *record)
{
	struct stack stack = { 0 };
	struct findings native = *findings;
	native.stacks = &stack;
	if (findings->stacks->language != LANGUAGE_PYTHON)
		stack = (struct stack){ .language = findings->stacks->language, .script = findings->stacks->script };
	FOREACH_N(frame, findings->stacks->native.items, findings->stacks->native.count)
		if (!frame->is_tail_call)
			*APPEND(stack.native.items, stack.native.count) = *frame;
	FOREACH_N(frame, stack.native.items, stack.native.count)
		frame->calls_pointer = false;
	AUTO_FREE struct stack_frame *borrowed = stack.native.items;

	AUTO(chosen_free) struct chosen chosen = choose_frames(&native);
	if (chosen.names.count == 0)
		add_name(&chosen, text_copy(record_executable(record)), NULL);
	return signature_make(known_or(record->signal, 0), chosen.names.items, chosen.names.count);
}

/* A frame of a script comes behind the native ones. */
static struct stored_frame *find_stored(const struct stack *stack, const struct stack_frame *frame,
                                        struct record *record)
{
	if (frame >= stack->native.items && frame < stack->native.items + stack->native.count)
		return &record->stack.items[frame - stack->native.items];
	return &record->stack.items[stack->native.count + (frame - stack->script.items)];
}

void signature_take(const struct findings *findings, struct record *record)
{
	AUTO(chosen_free) struct chosen chosen = choose_frames(findings);
	AUTO(text_list_free) struct text_list parts = { 0 };
	bool has_program_frame = false;
	for (size_t i = 0; i < chosen.names.count; i++) {
		const struct stack_frame *frame = chosen.frames[i];
		AUTO_FREE char *module = name_of_module(frame ? frame->module ?: frame->file : NULL);
		text_list_add(&parts, "%s %s", module, chosen.names.items[i]);
		if (frame)
			find_stored(findings->stacks, frame, record)->in_signature = has_program_frame = true;
	}
	/* Where the frames are only a runtime's, the program has to tell one bug from another. */
	AUTO_FREE char *program = name_of_module(record_program(record));
	if (!has_program_frame)
		text_list_add(&parts, "%s", program);
	text_list_add(&parts, "%s", findings->kind ?: "");

	AUTO_FREE char *signature = signature_make(known_or(record->original_signal, known_or(record->signal, 0)),
	                                           parts.items, parts.count);
	SWAP(record->signature, signature);
	if (signature && !streq(signature, record->signature))
		SWAP(record->previous_signature, signature);
	free(TAKE(record->bare_signature, make_bare_signature(findings, record)));
	record->signature_version = SIGNATURE_VERSION;
	TEXTS_CLEAR(record->frames);
	record->frames.items = TAKE(chosen.names.items, NULL);
	record->frames.count = TAKE(chosen.names.count, 0);
	record->frames.is_present = true;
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

void signature_store_stack(const struct findings *findings, struct record *record)
{
	AUTO_RECORD struct record *old = record_new(0);
	SWAP(record->stack, old->stack);
	if (findings->stack_count == 0)
		return;

	const struct stack *stack = findings->stacks;
	AUTO(named_frames_free) struct named_frames named = name_frames(findings, stack);
	for (size_t i = 0; i < named.names.count; i++) {
		const struct stack_frame *frame = &named.frames[i];
		store_frame(record, frame, frame->address,
		            i >= named.first && frame->module && role_of_frame(&named, i) == ROLE_OWN);
	}
	FOREACH_N(frame, stack->script.items, stack->script.count)
		store_frame(record, frame, UNKNOWN, role_in_script(frame, stack->language) == ROLE_OWN);
}
