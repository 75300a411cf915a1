/* The notes name the thread that took the last signal. Where the evidence shows no more than that, nobody is blamed. */
#include "tracer/origin.h"

#include <signal.h>

#include "base/text.h"
#include "explain/names.h"
#include "process/maps.h"
#include "tracer/fold.h"
#include "tracer/signals.h"

/* A fault this close to the stack pointer is taken for an overflow. */
#define OVERFLOW_REACH_BYTES (64 * KIB)

enum suspicion {
	NOT_SUSPECTED,
	IS_REPORTING, /* it is in a function such as die(format, ...) */
	HAS_CAUGHT,
	IS_SENDING,
	HAS_CAUGHT_FROM_OUTSIDE
};

bool signal_is_from_outside(struct caught_signal caught)
{
	return caught.fault_address != UNKNOWN || caught.sender_uid != UNKNOWN ||
	       (caught.number != UNKNOWN && caught.code > 0);
}

/* It is in a call that sends a signal, or that lets a waiting one through. Where that cannot be seen, it may be. */
static bool is_sending(const struct image *image, const struct thread *thread)
{
	AUTO_FREE char *call = image_system_call(image, thread->noted, thread->walk.frames->pc);
	return !image->head->architecture->system_calls || unwind_is_aborting(image, &thread->start) ||
	       (call && (strstr(call, "kill") || strstr(call, "sigprocmask") || strstr(call, "send_signal")));
}

static enum suspicion judge_thread(const struct image *image, const struct thread *thread)
{
	if (signal_is_from_outside(thread->walk.caught))
		return HAS_CAUGHT_FROM_OUTSIDE;
	if (is_sending(image, thread))
		return IS_SENDING;
	if (thread->walk.caught.number != UNKNOWN)
		return HAS_CAUGHT;

	AUTO(frames_free) struct frames frames = fold_walk(image, &thread->walk);
	FOREACH_N(frame, frames.items, frames.count) {
		AUTO_FREE char *name = name_make_plain(frame->function ?: "");
		if (name_only_reports(name) || (frame->never_returns && frame->takes_text && !name_is_library(name)))
			return IS_REPORTING;
	}
	return NOT_SUSPECTED;
}

/* Any thread may take a signal that was sent with kill(). False if none of them stands out as its sender. */
static bool put_sender_first(const struct image *image, struct threads *threads)
{
	struct thread *culprit = threads->items;
	enum suspicion strongest = judge_thread(image, culprit);
	bool is_alone = true;
	FOREACH_N(thread, threads->items + 1, threads->count - 1) {
		enum suspicion suspicion = judge_thread(image, thread);
		if (suspicion >= strongest)
			is_alone = suspicion > strongest;
		if (suspicion > strongest) {
			strongest = suspicion;
			culprit = thread;
		}
	}
	if (!is_alone && strongest < IS_SENDING)
		return false;
	SWAP(threads->items[0], *culprit);
	return true;
}

/* raise() in a handler leaves the signal waiting until that has returned. Its frame is then below the stack pointer. */
static void find_returned_handler(const struct image *image, struct thread *thread)
{
	const struct core_notes *notes = image->notes;
	struct walk *walk = &thread->walk;
	if (walk->caught.number != UNKNOWN || (!signal_is_fault(notes->signal) && is_sending(image, thread)))
		return;
	uint64_t context = signal_find_old_context(image, &walk->origin_registers);
	if (context == 0)
		return;
	walk->caught = signal_read_caught(image, context);
	walk->caught.number = known_or(walk->caught.number, notes->signal);
}

static enum own_signal judge_own_signal(const struct image *image, struct threads *threads)
{
	const struct core_notes *notes = image->notes;
	struct thread *thread = threads->items;
	find_returned_handler(image, thread);
	bool was_killed = notes->signal_code == SI_USER || thread->walk.caught.code == SI_USER;
	if (was_killed && !signal_is_from_outside(thread->walk.caught) && !put_sender_first(image, threads))
		return OWN_SIGNAL_OF_UNKNOWN_THREAD;
	if (notes->signal_code == SI_USER || thread->walk.caught.number != UNKNOWN || is_sending(image, thread))
		return OWN_SIGNAL_OF_THIS_THREAD;

	/* Outside a call, it may also have returned from a handler that ran on a stack of its own. */
	AUTO_FREE char *call = image_system_call(image, thread->noted, thread->walk.frames->pc);
	if (call)
		return OWN_SIGNAL_OF_OTHER_THREAD;
	if (signal_is_fault(notes->signal))
		return OWN_SIGNAL_OF_THIS_THREAD;
	return OWN_SIGNAL_PASSED_ON;
}

static enum instruction read_instruction(const struct image *image, const struct walk *walk)
{
	const struct call_layout *calls = image->head->architecture->calls;
	uint8_t code[16] = { 0 };
	size_t length = 0;
	while (length < sizeof(code) &&
	       source_read(image->memory, code + length, 1, walk->origin_registers.pc + length) >= 0)
		length++;
	if (!calls || length == 0)
		return INSTRUCTION_UNKNOWN;
	return calls->classify(code, walk->origin_registers.values);
}

/* Gives the signal that came first. */
static struct caught_signal take_first_signal(const struct image *image, const struct walk *walk,
                                              struct findings *findings)
{
	const struct core_notes *notes = image->notes;
	struct caught_signal caught = walk->caught;
	bool is_own_abort = caught.number == notes->signal && (caught.code == SI_TKILL || caught.code == SI_USER) &&
	                    !signal_is_from_outside(caught);
	if (caught.number == UNKNOWN || is_own_abort)
		return (struct caught_signal){ .number = notes->signal,
			                       .fault_address = notes->fault_address,
			                       .code = notes->signal_code };

	/* The kernel notes this trap as 0, which also stands for none. */
	bool is_untold = caught.code == NO_SIGNAL_CODE;
	if (is_untold && caught.number == SIGFPE && read_instruction(image, walk) == INSTRUCTION_INTEGER_DIVISION)
		caught.code = FPE_INTDIV;
	if (is_untold && !signal_is_fault(caught.number))
		findings->own_signal = OWN_SIGNAL_PASSED_ON;
	findings->was_raised_again = true;
	return findings->caught = caught;
}

static void judge_fault(const struct image *image, const struct walk *walk, struct caught_signal first,
                        struct findings *findings)
{
	const struct core_notes *notes = image->notes;
	uint64_t address = first.fault_address;
	uint64_t pointer = walk->frames[walk->origin].stack_pointer ?: notes->threads->stack_pointer;
	findings->is_fault = signal_is_fault(first.number) && (address != UNKNOWN || first.code > 0);
	if (first.code > 0 || first.number == SIGFPE)
		findings->instruction = read_instruction(image, walk);
	if (first.number == SIGBUS && first.code != BUS_ADRALN && first.code != BUS_MCEERR_AR && address != UNKNOWN)
		findings->mapped_file = path_strip_deleted(
			text_copy_or_null(core_notes_find_mapping(notes, address, &findings->mapped_offset)));
	if (first.number != SIGSEGV || address == UNKNOWN)
		return;

	findings->is_wild_jump = address == walk->frames[walk->origin].pc;
	/* Above the stack pointer there is the stack, unless the pointer has already left it. */
	bool is_beside = address < pointer || source_read(image->memory, &(char){ 0 }, 1, pointer - 1) < 0 ||
	                 address - pointer < BLOCK_BYTES;
	findings->is_overflow = !findings->is_wild_jump && is_beside &&
	                        MAX(pointer, address) - MIN(pointer, address) < OVERFLOW_REACH_BYTES;
}

void origin_find(const struct image *image, struct threads *threads, struct findings *findings)
{
	findings->caught = NO_CAUGHT_SIGNAL;
	if (image->notes->signal != 0 && image->notes->sender_pid == image->notes->pid)
		findings->own_signal = judge_own_signal(image, threads);
	const struct walk *walk = &threads->items->walk;
	judge_fault(image, walk, take_first_signal(image, walk, findings), findings);
	findings->was_sent = findings->caught.sender_uid != UNKNOWN ||
	                     (image->notes->sender_uid != UNKNOWN && image->notes->sender_pid != image->notes->pid);
	findings->has_aborted = image->notes->sender_pid == image->notes->pid &&
	                        !signal_is_from_outside(findings->caught) &&
	                        findings->own_signal == OWN_SIGNAL_OF_THIS_THREAD;
}
