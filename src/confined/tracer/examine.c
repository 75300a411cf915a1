/* Walks every thread, finds the one that the crash came from, asks the runtimes, and joins threads with one stack. */
#include "tracer/examine.h"

#include <signal.h>

#include "base/map.h"
#include "elfcore/stacks.h"
#include "explain/names.h"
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
		hash = hash_bytes(hash ^ frame->line, frame->file ?: "", strlen(frame->file ?: ""));
	}
	return text_format("%" PRIx64, hash);
}

static struct stack *add_stack(const struct image *image, const struct thread *thread, struct findings *findings)
{
	struct stack *stack = APPEND(findings->stacks, findings->stack_count);
	*stack = (struct stack){ .native = fold_walk(image, &thread->walk), .ends_early = thread->walk.ends_early };
	*APPEND(stack->tids, stack->thread_count) = thread->tid;
	return stack;
}

static void add_other_threads(const struct image *image, const struct threads *threads,
                              const struct script_threads *scripts, struct findings *findings)
{
	AUTO(map_free) struct map places = { 0 };
	size_t shown_frames = 0;
	findings->hidden_threads = image->notes->thread_count - threads->count;
	FOREACH_N(thread, threads->items + 1, threads->count - 1) {
		struct script_thread *script = find_script(scripts, thread);
		AUTO_FREE char *key = stack_key(&thread->walk, script);
		struct map_entry *alike = map_add(&places, key);
		size_t place = alike->number ?: findings->stack_count;
		if (place < findings->stack_count) {
			*APPEND(findings->stacks[place].tids, findings->stacks[place].thread_count) = thread->tid;
		} else if (place < FINDINGS_MAX_STACKS && shown_frames < MAX_SHOWN_FRAMES) {
			alike->number = place;
			struct stack *stack = add_stack(image, thread, findings);
			take_script(stack, script);
			shown_frames += stack->native.count + stack->script.count;
		} else {
			findings->hidden_threads++;
		}
	}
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

/* A thread that is in a deadlock takes the place that the crashed thread has in a crash. */
static char *find_waits(struct image *image, struct threads *threads)
{
	AUTO_FREE struct walk *walks = must(calloc(threads->count, sizeof(*walks)));
	for (size_t i = 0; i < threads->count; i++)
		walks[i] = threads->items[i].walk;
	size_t first;
	char *cause = waits_describe(image, walks, threads->count, &first);
	SWAP(threads->items[0], threads->items[first]);
	return cause;
}

int examine(struct image *image, const struct record *record, const char *error_report, struct findings *ret)
{
	bool is_snapshot = record->kind == KIND_SNAPSHOT;
	AUTO(threads_free) struct threads threads = { 0 };
	int r = walk_threads(image, &threads);
	if (r < 0 || threads.count == 0)
		return r ?: CORE_LACKS_REGISTERS;
	if (is_snapshot)
		ret->cause = find_waits(image, &threads);
	origin_find(image, &threads, ret);
	struct thread *crashed = threads.items;
	crashed->walk.frames_with_tail_calls = FRAMES_WITH_TAIL_CALLS;
	add_stack(image, crashed, ret);
	find_nameless_reporters(image, &ret->stacks->native);
	if (!is_snapshot)
		values_find(image, &crashed->walk, crashed->tid, ret);

	AUTO(evidence_free) struct evidence evidence = { 0 };
	struct scene scene = make_scene(image, record, error_report, crashed, ret, &evidence);
	struct explanation explanation = { 0 };
	if (!is_snapshot) {
		explanation = runtimes_explain(&scene);
		ret->message = explanation.message;
		ret->kind = explanation.kind;
		ret->cause = text_copy_or_null(explanation.cause);
	}
	go_find_version(image, &ret->package, &ret->version);

	AUTO(script_threads_free) struct script_threads scripts = runtimes_find_script_threads(&scene);
	ranges_free(&scene.heap);
	ranges_free(&scene.kept);
	ret->remark = text_copy_or_null(scripts.remark ?: go_remark(image, &ret->stacks->native));
	if (explanation.frames.count > 0)
		take_script(ret->stacks,
		            &(struct script_thread){ .language = explanation.language, .frames = explanation.frames });
	else
		take_script(ret->stacks, find_script(&scripts, crashed));
	add_other_threads(image, &threads, &scripts, ret);
	return 0;
}
