/* Walks every thread, finds the one that the crash came from, asks the runtimes, and joins threads with one stack. */
#include "tracer/examine.h"

#include <signal.h>

#include "base/map.h"
#include "crash/hang.h"
#include "elfcore/goroutines.h"
#include "elfcore/stacks.h"
#include "explain/names.h"
#include "explain/roles.h"
#include "process/maps.h"
#include "runtime/printed.h"
#include "texts/logs.h"
#include "tracer/fold.h"
#include "tracer/go_module.h"
#include "tracer/guess.h"
#include "tracer/origin.h"
#include "tracer/symbols.h"
#include "tracer/values.h"
#include "tracer/waits.h"

#define MAX_CRASHED_FRAMES 600000 /* a stack of 9 MiB, in the smallest frames */
#define MAX_OTHER_FRAMES 4096U
#define FRAMES_WITH_TAIL_CALLS 12
#define MAX_ALL_FRAMES 2000000
/* The frames that are named and sent, of all stacks together. */
#define MAX_SHOWN_FRAMES 6000

static void threads_free(struct threads *threads)
{
	FOREACH_N(thread, threads->items, threads->count)
		free(thread->walk.frames);
	free(threads->items);
}

static int walk_threads(struct image *image, struct threads *threads)
{
	AUTO_FREE struct thread_start *starts = NULL;
	size_t count = 0, walked = 0;
	int r = unwind_begin(image, MIN(image->notes->thread_count, STACKS_MAX_THREADS), &starts, &count);
	for (size_t i = 0; r >= 0 && i < count && walked < MAX_ALL_FRAMES; i++) {
		size_t max_frames = MAX_OTHER_FRAMES;
		if (i == 0)
			max_frames = MAX_CRASHED_FRAMES;
		uint64_t thread_pointer = image->notes->threads[i].thread_pointer;
		struct thread *thread = APPEND(threads->items, threads->count);
		*thread = (struct thread){
			.tid = starts[i].tid,
			.noted = &image->notes->threads[i],
			.control_block = thread_control_block(image->head->architecture, thread_pointer),
			.variables = thread_variables(image->head->architecture, thread_pointer),
			.start = starts[i].registers,
			.stack = SIZE_MAX,
			.walk = unwind_thread(image, &starts[i].registers, max_frames, NULL),
		};
		walked += thread->walk.count;
	}
	return r;
}

static struct script_thread *find_script(const struct script_threads *scripts, const struct thread *thread)
{
	FOREACH_N(script, scripts->items, scripts->count)
		if (script->frames.count > 0 &&
		    (script->tid == thread->tid || range_has(thread->control_block, script->control_block)))
			return script;
	return NULL;
}

static void take_script(struct stack *stack, struct script_thread *script)
{
	if (!script)
		return;
	stack->language = script->language;
	stack->script = TAKE(script->frames, (struct frames){ 0 });
}

static char *stack_key(const struct walk *walk, const struct script_thread *script)
{
	uint64_t hash = HASH_START;
	FOREACH_N(frame, walk->frames, walk->count)
		hash = hash_bytes(hash, &frame->pc, sizeof(frame->pc));
	for (size_t i = 0; script && i < script->frames.count; i++) {
		const struct stack_frame *frame = &script->frames.items[i];
		hash = hash_bytes(hash ^ frame->line, frame->function ?: "", strlen(frame->function ?: ""));
	}
	return text_format("%" PRIx64, hash);
}

static struct stack *add_stack(const struct image *image, const struct walk *walk, uint64_t id,
                               struct findings *findings)
{
	struct stack *stack = APPEND(findings->stacks, findings->stack_count);
	*stack = (struct stack){ .native = fold_walk(image, walk), .ends_early = walk->ends_early };
	*APPEND(stack->tids, stack->thread_count) = id;
	return stack;
}

/* Those that are at the very same place share a stack. Gives its index, or SIZE_MAX if there are too many. */
static size_t add_to_stacks(const struct image *image, const struct walk *walk, uint64_t id,
                            struct script_thread *script, struct map *places, struct findings *findings)
{
	AUTO_FREE char *key = stack_key(walk, script);
	struct map_entry *alike = map_add(places, key), *shown_frames = map_add(places, "");
	if (alike->number != 0) {
		struct stack *stack = &findings->stacks[alike->number];
		*APPEND(stack->tids, stack->thread_count) = id;
	} else if (findings->stack_count < FINDINGS_MAX_STACKS && shown_frames->number < MAX_SHOWN_FRAMES) {
		alike->number = findings->stack_count;
		struct stack *stack = add_stack(image, walk, id, findings);
		take_script(stack, script);
		shown_frames->number += stack->native.count + stack->script.count;
	}
	return alike->number ?: SIZE_MAX;
}

static void add_other_threads(const struct image *image, struct threads *threads, const struct script_threads *scripts,
                              struct findings *findings)
{
	AUTO(map_free) struct map places = { 0 };
	findings->hidden_threads = image->notes->thread_count - threads->count;
	FOREACH_N(thread, threads->items + 1, threads->count - 1) {
		struct script_thread *script = find_script(scripts, thread);
		thread->script = script;
		thread->stack = add_to_stacks(image, &thread->walk, thread->tid, script, &places, findings);
		findings->hidden_threads += thread->stack == SIZE_MAX;
	}
}

static void add_goroutines(const struct image *image, struct findings *findings)
{
	const struct call_layout *calls = image->head->architecture->calls;
	const struct core_head *head = image->has_full_core ? &image->full_head : image->head;
	AUTO(ranges_free) struct ranges read = { 0 };
	AUTO(map_free) struct map places = { 0 };
	struct goroutines goroutines = goroutines_find(head, image->notes, image->memory, GOROUTINES_MAX, &read);
	findings->hidden_goroutines = goroutines.passed_over;
	FOREACH_N(goroutine, goroutines.items, calls ? goroutines.count : 0) {
		struct registers registers = { .pc = goroutine->pc };
		registers_set(&registers, calls->stack_pointer, goroutine->stack.start);
		struct walk walk = unwind_thread(image, &registers, STACK_MAX_FRAMES, NULL);
		size_t index = add_to_stacks(image, &walk, goroutine->id, NULL, &places, findings);
		if (index == SIZE_MAX)
			findings->hidden_goroutines++;
		else
			findings->stacks[index].is_of_goroutines = true;
		free(walk.frames);
	}
	free(goroutines.items);
}

/* The compiler moves the end of a function that aborts far away, where a stripped program has no name for it. */
static void find_nameless_reporters(struct image *image, struct frames *frames)
{
	struct symbols symbols = symbols_of(image);
	for (size_t i = 0; image->head->architecture->calls && i + 1 < frames->count; i++) {
		struct stack_frame *frame = &frames->items[i];
		const char *called = NULL;
		if (!frame->function)
			called = symbols.name_at(symbols.context, call_before(image, frame[1].address));
		if (called && name_only_reports(called))
			frame->called_as = called;
	}
}

static struct ranges list_writable(const struct core_head *head)
{
	struct ranges writable = { 0 };
	FOREACH_N(segment, head->segments, head->segment_count)
		if (segment->flags & PF_W)
			ranges_add(&writable, segment_dumped(segment));
	return writable;
}

static struct scene make_scene(struct image *image, const struct record *record, const char *error_report,
                               const struct thread *crashed, const struct findings *findings, struct evidence *evidence)
{
	const struct core_notes *notes = image->notes;
	const struct call_layout *calls = image->head->architecture->calls;
	struct scene scene = {
		.memory = image->memory,
		.has_heap = image->has_full_core,
		.kept = list_writable(image->head),
		.heap = list_writable(&image->full_head),
		.calls = calls,
		.is_64_bit = image->head->word_bytes == WORD_BYTES,
		.symbols = symbols_of(image),
		.frames = &findings->stacks->native,
		.tid = crashed->tid,
		.signal = known_or(findings->caught.number, notes->signal),
		.was_caught = findings->was_raised_again,
		.stack_pointer = crashed->walk.frames[crashed->walk.origin].stack_pointer,
		.last_stack_pointer = crashed->noted->stack_pointer,
		.thread_variables = crashed->variables,
		.pid = notes->pid,
		.registers = crashed->walk.origin_registers.values,
		.register_count = MAX_REGISTERS,
		.output = record->last_output ?: "",
		.output_is_own = !record->last_output_shared,
		.error_report = "",
		.evidence = evidence,
	};
	scene.is_own_abort = findings->instruction == INSTRUCTION_TRAP || findings->has_aborted ||
	                     (findings->caught.code == SI_TKILL && !findings->was_sent);
	if (error_report_is_of(error_report, scene.pid))
		scene.error_report = error_report;
	if (calls && calls->goroutine != NO_REGISTER)
		scene.goroutine = crashed->walk.origin_registers.values[calls->goroutine];
	return scene;
}

/* Says whether a thread of a snapshot is in the handler of a crash, and puts that one first. */
static bool find_crashed_thread(struct threads *threads)
{
	FOREACH_N(thread, threads->items, threads->count) {
		if (thread->walk.caught.number != UNKNOWN) {
			SWAP(threads->items[0], *thread);
			return true;
		}
	}
	return false;
}

static bool is_stack_of(const struct findings *findings, const struct stack *stack, const struct activity *activity)
{
	if (stack->is_of_goroutines) {
		AUTO_FREE char *location = location_find(findings, stack);
		return activity->goroutine_count == stack->thread_count && streq(location, activity->location);
	}
	FOREACH_N(tid, stack->tids, stack->thread_count)
		if (*tid == activity->tid)
			return true;
	return false;
}

/* The thread at which to look takes the place that the crashed thread has in a crash. */
static void explain_hang(struct record *record, struct findings *findings)
{
	struct hang hang = hang_explain(&record, 1);
	findings->hang = hang.cause;
	for (size_t i = hang.named_count; i-- > 0;) {
		FOREACH_N(stack, findings->stacks, findings->stack_count) {
			if (!is_stack_of(findings, stack, hang.named[i]))
				continue;
			stack->is_named = true;
			if (!findings->is_in_handler)
				SWAP(findings->stacks[0], *stack);
			break;
		}
	}
}

static char *make_remark(const struct image *image, const struct record *record, const struct script_threads *scripts,
                         const struct findings *findings)
{
	if (record->kind == KIND_SNAPSHOT && interpreter_of(record->process.exe) == INTERPRETER_NODE)
		return text_copy("JavaScript's frames are not known.");
	return text_copy_or_null(scripts->remark ?: go_remark(image, &findings->stacks->native));
}

int examine(struct image *image, struct record *record, const char *error_report, struct findings *ret)
{
	AUTO(threads_free) struct threads threads = { 0 };
	int r = walk_threads(image, &threads);
	if (r < 0 || threads.count == 0)
		return r ?: CORE_LACKS_REGISTERS;
	ret->is_in_handler = record->kind == KIND_SNAPSHOT && find_crashed_thread(&threads);
	bool has_crashed = record->kind != KIND_SNAPSHOT || ret->is_in_handler;
	origin_find(image, &threads, ret);
	ret->was_sent |= !has_crashed;

	struct thread *first = threads.items;
	first->stack = 0;
	first->walk.frames_with_tail_calls = FRAMES_WITH_TAIL_CALLS;
	add_stack(image, &first->walk, first->tid, ret);
	find_nameless_reporters(image, &ret->stacks->native);

	AUTO(evidence_free) struct evidence evidence = { 0 };
	struct scene scene = make_scene(image, record, error_report, first, ret, &evidence);
	struct explanation explanation = { 0 };
	if (has_crashed) {
		values_find(image, &first->walk, first->tid, ret);
		explanation = runtimes_explain(&scene);
		ret->message = explanation.message;
		ret->kind = explanation.kind;
		ret->cause = text_copy_or_null(explanation.cause);
	}
	go_find_version(image, &ret->package, &ret->version);

	AUTO(script_threads_free) struct script_threads scripts = runtimes_find_script_threads(&scene);
	ranges_free(&scene.heap);
	ranges_free(&scene.kept);
	ret->remark = make_remark(image, record, &scripts, ret);
	struct script_thread *script = find_script(&scripts, first);
	first->script = script;
	if (explanation.frames.count > 0)
		take_script(ret->stacks,
		            &(struct script_thread){ .language = explanation.language, .frames = explanation.frames });
	else
		take_script(ret->stacks, script);
	add_other_threads(image, &threads, &scripts, ret);
	add_goroutines(image, ret);

	if (record->kind == KIND_SNAPSHOT && image->head->architecture->system_calls) {
		waits_find(image, &threads, ret, record);
		explain_hang(record, ret);
	}
	return 0;
}
