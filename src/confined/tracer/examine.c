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
#include "tracer/signals.h"
#include "tracer/symbols.h"
#include "tracer/values.h"
#include "tracer/waits.h"

#define MAX_CRASHED_FRAMES 600000 /* a stack of 9 MiB, in the smallest frames */
#define MAX_OTHER_FRAMES 4096U
#define MAX_ALL_FRAMES 2000000
/* The frames that are named and sent, of all stacks together. */
#define MAX_SHOWN_FRAMES 6000
/* A fault this close to the stack pointer is taken for an overflow. */
#define OVERFLOW_REACH_BYTES (64 * KIB)

struct thread {
	uint64_t tid;
	struct range control_block, variables;
	struct walk walk;
};

struct threads {
	struct thread *items;
	size_t count;
};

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
			.control_block = thread_control_block(image->head->architecture, thread_pointer),
			.variables = thread_variables(image->head->architecture, thread_pointer),
			.walk = unwind_thread(image, &starts[i].registers, max_frames, NULL),
		};
		walked += thread->walk.count;
	}
	return r;
}

/* Whether the signal came from the processor or from another process, and is not just the process's own way to die. */
static bool is_from_outside(struct caught_signal caught)
{
	return caught.fault_address != UNKNOWN || caught.sender_uid != UNKNOWN ||
	       (caught.number != UNKNOWN && caught.code > 0);
}

/* A handler that ends the process with kill(), as Go's and Redis's do, leaves it to any thread to write the core. */
static void put_culprit_first(const struct core_notes *notes, struct threads *threads)
{
	struct caught_signal own = threads->items->walk.caught;
	bool was_killed = (notes->signal_code == SI_USER && notes->sender_pid == notes->pid) || own.code == SI_USER;
	if (!was_killed || is_from_outside(own))
		return;
	FOREACH_N(thread, threads->items, threads->count) {
		if (is_from_outside(thread->walk.caught)) {
			*thread = TAKE(threads->items[0], *thread);
			return;
		}
	}
}

/*
 * raise() in a handler leaves the signal pending until that has returned, so its frame is then no longer in the
 * chain.
 */
static void find_returned_handler(const struct image *image, struct walk *walk)
{
	const struct core_notes *notes = image->notes;
	if (walk->caught.number != UNKNOWN || !signal_is_fault(notes->signal) || notes->sender_pid != notes->pid)
		return;
	uint64_t context = signal_find_old_context(image, &walk->origin_registers);
	if (context == 0)
		return;
	walk->caught = signal_read_caught(image, context);
	walk->caught.number = known_or(walk->caught.number, notes->signal);
}

static enum instruction read_instruction(const struct image *image, uint64_t signal_number, uint64_t address)
{
	const struct call_layout *calls = image->head->architecture->calls;
	uint8_t code[4];
	if (!calls || source_read(image->memory, code, sizeof(code), address) < 0)
		return INSTRUCTION_UNKNOWN;
	if (calls->is_trap(code))
		return INSTRUCTION_TRAP;
	return signal_number == SIGILL ? INSTRUCTION_OTHER : INSTRUCTION_UNKNOWN;
}

static void judge_signal(const struct image *image, const struct walk *walk, struct tracing *tracing)
{
	const struct core_notes *notes = image->notes;
	struct caught_signal caught = walk->caught;
	bool is_own_abort = caught.number == notes->signal && (caught.code == SI_TKILL || caught.code == SI_USER) &&
	                    !is_from_outside(caught);
	tracing->caught = NO_CAUGHT_SIGNAL;
	if (caught.number != UNKNOWN && !is_own_abort) {
		tracing->caught = caught;
		tracing->was_raised_again = true;
	} else {
		caught = (struct caught_signal){ .number = notes->signal,
			                         .fault_address = notes->fault_address,
			                         .code = notes->signal_code };
	}

	uint64_t address = caught.fault_address,
		 pointer = walk->frames[walk->origin].stack_pointer ?: notes->threads->stack_pointer;
	tracing->is_fault = signal_is_fault(caught.number) && (address != UNKNOWN || caught.code > 0);
	if ((caught.number == SIGILL || caught.number == SIGTRAP) && caught.code > 0)
		tracing->instruction = read_instruction(image, caught.number, walk->frames[walk->origin].pc);
	if (caught.number == SIGBUS && caught.code != BUS_ADRALN && caught.code != BUS_MCEERR_AR && address != UNKNOWN)
		tracing->mapped_file = path_strip_deleted(
			text_copy_or_null(core_notes_find_mapping(notes, address, &tracing->mapped_offset)));
	if (caught.number != SIGSEGV || address == UNKNOWN)
		return;
	tracing->is_wild_jump = address == walk->frames[walk->origin].pc;
	/* Above the stack pointer there is the stack, unless the pointer has already left it. */
	bool is_beside = address < pointer || source_read(image->memory, &(char){ 0 }, 1, pointer - 1) < 0 ||
	                 address - pointer < BLOCK_BYTES;
	tracing->is_overflow = !tracing->is_wild_jump && is_beside &&
	                       MAX(pointer, address) - MIN(pointer, address) < OVERFLOW_REACH_BYTES;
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

static struct stack *add_stack(const struct image *image, const struct thread *thread, struct tracing *tracing)
{
	struct stack *stack = APPEND(tracing->stacks, tracing->stack_count);
	*stack = (struct stack){ .native = fold_walk(image, &thread->walk), .ends_early = thread->walk.ends_early };
	*APPEND(stack->tids, stack->thread_count) = thread->tid;
	return stack;
}

static void add_other_threads(const struct image *image, const struct threads *threads,
                              const struct script_threads *scripts, struct tracing *tracing)
{
	AUTO(map_free) struct map places = { 0 };
	size_t shown_frames = 0;
	tracing->hidden_threads = image->notes->thread_count - threads->count;
	FOREACH_N(thread, threads->items + 1, threads->count - 1) {
		struct script_thread *script = find_script(scripts, thread);
		AUTO_FREE char *key = stack_key(&thread->walk, script);
		struct map_entry *alike = map_add(&places, key);
		size_t place = alike->number ?: tracing->stack_count;
		if (place < tracing->stack_count) {
			*APPEND(tracing->stacks[place].tids, tracing->stacks[place].thread_count) = thread->tid;
		} else if (place < TRACING_MAX_STACKS && shown_frames < MAX_SHOWN_FRAMES) {
			alike->number = place;
			struct stack *stack = add_stack(image, thread, tracing);
			take_script(stack, script);
			shown_frames += stack->native.count + stack->script.count;
		} else {
			tracing->hidden_threads++;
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
		if (called && name_only_reports(called)) {
			frame->called_as = called;
			frame->only_reports = true;
		}
	}
}

static struct ranges list_heap(const struct image *image)
{
	struct ranges heap = { 0 };
	FOREACH_N(segment, image->full_head.segments, image->full_head.segment_count)
		if (segment->flags & PF_W)
			ranges_add(&heap, segment_dumped(segment));
	return heap;
}

static struct scene make_scene(struct image *image, const struct record *record, const char *error_report,
                               const struct thread *crashed, const struct tracing *tracing, struct evidence *evidence)
{
	const struct core_notes *notes = image->notes;
	const struct call_layout *calls = image->head->architecture->calls;
	struct scene scene = {
		.memory = image->memory,
		.has_heap = image->has_full_core,
		.heap = list_heap(image),
		.calls = calls,
		.is_64_bit = image->head->word_bytes == WORD_BYTES,
		.symbols = symbols_of(image),
		.frames = &tracing->stacks->native,
		.tid = crashed->tid,
		.signal = known_or(tracing->caught.number, notes->signal),
		.was_caught = tracing->was_raised_again,
		.stack_pointer = crashed->walk.frames[crashed->walk.origin].stack_pointer,
		.thread_variables = crashed->variables,
		.pid = notes->pid,
		.registers = crashed->walk.origin_registers.values,
		.register_count = MAX_REGISTERS,
		.output = record->last_output ?: "",
		.output_is_own = !record->last_output_shared,
		.error_report = "",
		.evidence = evidence,
	};
	scene.is_own_abort = tracing->instruction == INSTRUCTION_TRAP ||
	                     (notes->sender_pid == notes->pid && !is_from_outside(tracing->caught));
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

int examine(struct image *image, const struct record *record, const char *error_report, struct tracing *ret)
{
	bool is_snapshot = record->kind == KIND_SNAPSHOT;
	AUTO(threads_free) struct threads threads = { 0 };
	int r = walk_threads(image, &threads);
	if (r < 0 || threads.count == 0)
		return r ?: -EBADMSG;
	if (is_snapshot)
		ret->cause = find_waits(image, &threads);
	else
		put_culprit_first(image->notes, &threads);
	struct thread *crashed = threads.items;
	find_returned_handler(image, &crashed->walk);
	judge_signal(image, &crashed->walk, ret);
	add_stack(image, crashed, ret);
	find_nameless_reporters(image, &ret->stacks->native);
	if (!is_snapshot)
		values_find(image, &crashed->walk, crashed->tid, ret);

	AUTO(evidence_free) struct evidence evidence = { 0 };
	struct scene scene = make_scene(image, record, error_report, crashed, ret, &evidence);
	scene.is_snapshot = is_snapshot;
	struct explanation explanation = { 0 };
	if (!is_snapshot) {
		explanation = runtimes_explain(&scene);
		ret->message = explanation.message;
		ret->cause = text_copy_or_null(explanation.cause);
	}
	go_find_version(image, &ret->package, &ret->version);

	AUTO(script_threads_free) struct script_threads scripts = runtimes_find_script_threads(&scene);
	ranges_free(&scene.heap);
	ret->remark = text_copy_or_null(scripts.remark ?: go_remark(image, &ret->stacks->native));
	if (explanation.frames.count > 0)
		take_script(ret->stacks,
		            &(struct script_thread){ .language = explanation.language, .frames = explanation.frames });
	else
		take_script(ret->stacks, find_script(&scripts, crashed));
	add_other_threads(image, &threads, &scripts, ret);
	return 0;
}
