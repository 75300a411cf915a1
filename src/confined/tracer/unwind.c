/* Each step goes by the first means that applies: a signal frame, Go's table, unwind tables through libdw, a guess. */
#include "tracer/unwind.h"

#include <dwarf.h>
#include <elfutils/version.h>
#include <signal.h>

#include "runtime/runtime.h"
#include "tracer/go_module.h"
#include "tracer/guess.h"
#include "tracer/registers.h"
#include "tracer/signals.h"
#include "tracer/symbols.h"

/* abort() and raise() lie within so many frames of their system call. */
#define RAISING_FRAMES 5

enum step {
	STEP_TAKEN,
	STEP_AT_END, /* of the whole stack */
	STEP_FAILED,
};

/* libdw walks whole threads. To take one step, it is shown a thread that starts with the frame's registers. */
static struct {
	const struct image *image;
	struct registers from, to;
	unsigned frames_seen;
	bool lacks_memory;
} one_step;

/* Steps through Go's frames, by the sizes in its own table. */

/* The layouts of frames are those of Go's internal ABI. */

/* A frame ends with the caller's frame pointer and the return address. */
static void step_on_x86(const struct image *image, uint64_t frame_bytes, struct registers *registers)
{
	const struct call_layout *calls = image->head->architecture->calls;
	uint64_t place = registers->values[calls->stack_pointer] + frame_bytes;
	if (frame_bytes > 0)
		registers_set(registers, calls->frame_pointer, image_word(image, place - WORD_BYTES));
	registers_set(registers, calls->stack_pointer, place + WORD_BYTES);
	registers->pc = image_word(image, place);
}

/* A frame starts with the return address, and the caller's frame pointer lies just below. */
static void step_on_arm64(const struct image *image, uint64_t frame_bytes, bool was_injected,
                          struct registers *registers)
{
	const struct call_layout *calls = image->head->architecture->calls;
	uint64_t pointer = registers->values[calls->stack_pointer];
	if (TAKE(registers->has_rough_stack_pointer, false))
		pointer = registers->values[calls->frame_pointer] + WORD_BYTES;

	registers->pc = registers->values[calls->link_register];
	if (frame_bytes > 0) {
		registers->pc = image_word(image, pointer);
		registers_set(registers, calls->frame_pointer, image_word(image, pointer - WORD_BYTES));
	}
	pointer += frame_bytes;

	/* Before a faked call, the link register is saved in a frame of two words. */
	uint64_t link = 0;
	if (was_injected) {
		link = image_word(image, pointer);
		pointer += 2 * WORD_BYTES;
	}
	registers_set(registers, calls->link_register, link);
	registers_set(registers, calls->stack_pointer, pointer);
}

/*
 * Changes the registers to the caller's, or gives false. frame_bytes is from go_frame_bytes(). was_injected says that
 * the runtime faked the call, from an instruction that a signal had interrupted.
 */
static bool go_step(const struct image *image, uint64_t frame_bytes, bool was_injected, struct registers *registers)
{
	if (image->head->architecture->calls->link_register == NO_REGISTER)
		step_on_x86(image, frame_bytes, registers);
	else
		step_on_arm64(image, frame_bytes, was_injected, registers);
	registers->is_exact = was_injected;
	return registers->pc != 0;
}

#if _ELFUTILS_PREREQ(0, 188)
#define read_register dwfl_frame_reg
#else
/* Ubuntu 22.04's libdw has no call for this. All versions without it lay a frame out alike. */
extern int dwfl_frame_reg(Dwfl_Frame *frame, unsigned number, Dwarf_Word *ret) __attribute__((weak));

static int read_register(Dwfl_Frame *frame, unsigned number, Dwarf_Word *ret)
{
	if (dwfl_frame_reg)
		return dwfl_frame_reg(frame, number, ret);
	const struct {
		uint64_t others[4], known[3], values[];
	} *inside = (const void *)frame;
	if (!(inside->known[0] >> number & 1))
		return -1;
	*ret = inside->values[number];
	return 0;
}
#endif

static void read_registers(Dwfl_Frame *frame, struct registers *ret)
{
	*ret = (struct registers){ 0 };
	dwfl_frame_pc(frame, &ret->pc, NULL);
	for (int number = 0; number < MAX_REGISTERS; number++) {
		Dwarf_Word value;
		if (read_register(frame, number, &value) == 0)
			registers_set(ret, number, value);
	}
}

static pid_t next_thread(Dwfl *dwfl, void *context, void **thread)
{
	(void)dwfl, (void)context;
	return !TAKE(*thread, &one_step);
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *ret, void *context)
{
	(void)dwfl, (void)context;
	*ret = 0;
	bool is_read = source_read(one_step.image->memory, ret, one_step.image->head->word_bytes, address) >= 0;
	one_step.lacks_memory |= !is_read;
	return is_read;
}

static bool set_registers(Dwfl_Thread *thread, void *context)
{
	(void)context;
	for (int number = 0; number < MAX_REGISTERS; number++)
		if (registers_has(&one_step.from, number))
			dwfl_thread_state_registers(thread, number, 1, &one_step.from.values[number]);
	dwfl_thread_state_register_pc(thread, registers_code(&one_step.from));
	return true;
}

static int take_second_frame(Dwfl_Frame *frame, void *context)
{
	(void)context;
	if (++one_step.frames_seen == 1)
		return DWARF_CB_OK;
	read_registers(frame, &one_step.to);
	return DWARF_CB_ABORT;
}

/* The frame pointer is where the function saved its caller's, and the rule says how far up its frame that is. */
static bool find_stack_pointer(const struct call_layout *calls, Dwarf_Frame *rule, struct registers *registers)
{
	Dwarf_Op *frame_end, *saved, room[3];
	size_t count;
	if (!calls || dwarf_frame_cfa(rule, &frame_end, &count) < 0 || count != 1 || frame_end->atom != DW_OP_bregx)
		return false;
	if (frame_end->number != (Dwarf_Word)calls->stack_pointer)
		return true; /* the rule does without it */

	if (dwarf_frame_register(rule, calls->frame_pointer, room, &saved, &count) < 0 || count != 2 ||
	    saved[0].atom != DW_OP_call_frame_cfa || saved[1].atom != DW_OP_plus_uconst)
		return false;
	registers_set(registers, calls->stack_pointer,
	              registers->values[calls->frame_pointer] - saved[1].number - frame_end->number2);
	return true;
}

/* libdw forgets some registers that a function has never touched, such as rbx. */
static void inherit_registers(const struct call_layout *calls, Dwarf_Frame *rule, const struct registers *from,
                              struct registers *to)
{
	for (uint64_t lost = calls->kept_registers & from->known & ~to->known; lost != 0; lost &= lost - 1) {
		int number = __builtin_ctzll(lost);
		Dwarf_Op *saved, room[3];
		size_t count;
		if (dwarf_frame_register(rule, number, room, &saved, &count) == 0 && count == 0)
			registers_set(to, number, from->values[number]);
	}
}

static enum step step_by_tables(const struct image *image, struct registers *registers, bool *ret_is_signal)
{
	AUTO_FREE Dwarf_Frame *rule = symbols_unwind_rule(image, registers_code(registers), &(Dwarf_Addr){ 0 });
	if (!rule || dwarf_frame_info(rule, NULL, NULL, ret_is_signal) < 0)
		return STEP_FAILED;

	one_step.from = *registers;
	if (registers->has_rough_stack_pointer &&
	    !find_stack_pointer(image->head->architecture->calls, rule, &one_step.from))
		return STEP_FAILED;
	one_step.frames_seen = 0;
	one_step.lacks_memory = false;
	int r = dwfl_getthread_frames(image->dwfl, 1, take_second_frame, NULL);
	if (one_step.frames_seen < 2 && r == 0 && !one_step.lacks_memory)
		return STEP_AT_END;
	if (one_step.frames_seen < 2)
		return STEP_FAILED;
	if (image->head->architecture->calls)
		inherit_registers(image->head->architecture->calls, rule, registers, &one_step.to);
	*registers = one_step.to;
	registers->pc = core_notes_plain_address(image->notes, registers->pc);
	registers->is_exact = *ret_is_signal;
	return STEP_TAKEN;
}

static bool is_named(const struct image *image, uint64_t address, const char *const *names)
{
	struct symbols symbols = symbols_of((struct image *)image);
	const char *name = symbols.name_at(symbols.context, address);
	while (*names && !streq(name, *names))
		names++;
	return *names;
}

static enum step step_in_go(const struct image *image, struct go_place go, struct registers *registers,
                            enum found_by *found_by)
{
	static const char *const outermost[] = {
		"runtime.goexit", "runtime.mstart", "runtime.rt0_go", "runtime.mcall", "runtime.morestack", NULL,
	};
	/* The runtime fakes a call of these from the instruction that a signal interrupted. */
	static const char *const injected[] = { "runtime.sigpanic", "runtime.asyncPreempt", NULL };

	uint64_t code = registers_code(registers), bytes = go_frame_bytes(go.table, go.function, go.address);
	if (is_named(image, code, outermost))
		return STEP_AT_END;
	if (bytes == UNKNOWN) {
		*found_by = FOUND_BY_FRAME_POINTER;
		if (!guess_by_frame_pointer(image, registers))
			return STEP_FAILED;
		return STEP_TAKEN;
	}

	if (!go_step(image, bytes, is_named(image, code, injected), registers))
		return STEP_FAILED;
	return STEP_TAKEN;
}

static bool dumps_core(uint64_t number)
{
	return signal_is_fault(number) || number == SIGABRT || number == SIGQUIT || number == SIGTRAP ||
	       number == SIGSYS || number == SIGXCPU || number == SIGXFSZ;
}

/* What some frames have to do with signals. */
enum raising {
	RAISING_UNKNOWN, /* they have no names */
	NOT_RAISING,
	RAISING,
	ABORTING
};

static enum raising judge_frame(const struct image *image, uint64_t code)
{
	static const char *const raisers[] = {
		"raise", "gsignal", "__GI_raise", "pthread_kill", "kill", "tgkill", NULL
	};

	if (is_named(image, code, (const char *const[]){ "abort", "__GI_abort", NULL }))
		return ABORTING;
	if (is_named(image, code, raisers))
		return RAISING;
	if (symbols_function_start(image, code) != 0)
		return NOT_RAISING;
	return RAISING_UNKNOWN;
}

static enum raising judge_top_frames(const struct image *image, struct registers registers)
{
	enum raising found = RAISING_UNKNOWN;
	for (int i = 0; i < RAISING_FRAMES; i++) {
		found = MAX(found, judge_frame(image, registers_code(&registers)));
		if (step_by_tables(image, &registers, &(bool){ false }) != STEP_TAKEN)
			break;
	}
	return found;
}

bool unwind_is_aborting(const struct image *image, const struct registers *registers)
{
	return judge_top_frames(image, *registers) >= RAISING;
}

/*
 * A handler without SA_SIGINFO leaves no word of which signal it got. One that has interrupted abort() got SIGABRT, and
 * one that has raised a signal got that one. But a handler of SIGTERM, say, may call abort() for a bug of its own.
 */
static void note_signal(const struct image *image, struct walk *walk, struct caught_signal caught,
                        const struct registers *interrupted)
{
	const struct core_notes *notes = image->notes;
	bool is_raised = notes->sender_pid == notes->pid, is_abort = notes->signal == SIGABRT;
	enum raising before = judge_top_frames(image, *interrupted), in_handler = RAISING_UNKNOWN;
	FOREACH_N(frame, walk->frames, MIN(walk->count, (size_t)RAISING_FRAMES))
		in_handler = MAX(in_handler, judge_frame(image, frame->pc - !frame->is_exact));

	if (caught.number == UNKNOWN &&
	    (before == ABORTING || (before == RAISING && in_handler == RAISING && is_abort))) {
		caught.number = SIGABRT;
		caught.code = SI_TKILL;
	} else if (caught.number == UNKNOWN && is_raised) {
		if (is_abort && (before == RAISING_UNKNOWN || in_handler == ABORTING))
			return;
		caught.number = notes->signal;
	}
	if (!dumps_core(caught.number))
		return;
	walk->caught = caught;
	walk->origin = walk->count;
	walk->origin_registers = *interrupted;
}

static enum step guess(const struct image *image, struct registers *registers, enum found_by *found_by)
{
	/* Above these there is only what started the program, and a scan would find nothing but old words. */
	static const char *const outermost[] = { "main", "_start", "__clone", NULL };

	if (is_named(image, registers_code(registers), outermost))
		return STEP_AT_END;
	if (!image->head->architecture->calls)
		return STEP_FAILED;

	bool is_wild = registers->is_exact && !image_is_code(image, registers->pc);
	if (is_wild && guess_after_wild_call(image, registers)) {
		*found_by = FOUND_BY_SCANNING;
		return STEP_TAKEN;
	}
	if (!guess_caller(image, registers, found_by))
		return STEP_FAILED;
	return STEP_TAKEN;
}

/* Changes the registers to the caller's, and fills in how its frame was found. */
static enum step take_step(const struct image *image, struct walk *walk, struct registers *registers,
                           struct raw_frame *next)
{
	const struct architecture *architecture = image->head->architecture;
	struct go_place go = go_place_find(image, registers_code(registers));
	struct caught_signal caught = NO_CAUGHT_SIGNAL;
	enum step step;
	if (go.table && architecture->calls)
		step = step_in_go(image, go, registers, &next->found_by);
	else
		step = step_by_tables(image, registers, &next->is_interrupted);
	if (step == STEP_FAILED && !go.table)
		step = guess(image, registers, &next->found_by);

	/* The trampoline gets no frame of its own. */
	if (step == STEP_TAKEN && architecture->calls && signal_is_trampoline(image, registers->pc)) {
		uint64_t context = signal_find_context(image, registers);
		if (!signal_read_registers(image, context, registers))
			return STEP_FAILED;
		caught = signal_read_caught(image, context);
		next->is_interrupted = true;
	}
	if (step == STEP_TAKEN && next->is_interrupted)
		note_signal(image, walk, caught, registers);
	return step;
}

struct walk unwind_thread(const struct image *image, const struct registers *start, size_t max_frames,
                          struct registers *ret_registers)
{
	const struct call_layout *calls = image->head->architecture->calls;
	struct walk walk = { .caught = NO_CAUGHT_SIGNAL, .origin_registers = *start };
	struct registers registers = *start;
	struct raw_frame frame = { 0 };
	for (;;) {
		frame.pc = registers.pc;
		frame.is_exact = registers.is_exact;
		if (calls)
			frame.stack_pointer = registers.values[calls->stack_pointer];
		if (ret_registers)
			ret_registers[walk.count] = registers;
		*APPEND(walk.frames, walk.count) = frame;

		struct raw_frame last = TAKE(frame, (struct raw_frame){ 0 });
		enum step step = STEP_FAILED;
		if (walk.count < max_frames)
			step = take_step(image, &walk, &registers, &frame);
		bool is_stuck = calls && registers.pc == last.pc &&
		                registers.values[calls->stack_pointer] == last.stack_pointer;
		if (step != STEP_TAKEN || is_stuck) {
			walk.ends_early = step != STEP_AT_END;
			return walk;
		}
	}
}

struct thread_starts {
	struct thread_start *items;
	size_t count, max_count;
};

static int take_first_frame(Dwfl_Frame *frame, void *registers)
{
	read_registers(frame, registers);
	((struct registers *)registers)->is_exact = true;
	return DWARF_CB_ABORT;
}

static int add_thread(Dwfl_Thread *thread, void *context)
{
	struct thread_starts *starts = context;
	struct thread_start *start = APPEND(starts->items, starts->count);
	start->tid = dwfl_thread_tid(thread);
	dwfl_thread_getframes(thread, take_first_frame, &start->registers);
	if (starts->count == starts->max_count)
		return DWARF_CB_ABORT;
	return DWARF_CB_OK;
}

int unwind_begin(struct image *image, size_t max_count, struct thread_start **ret, size_t *ret_count)
{
	static const Dwfl_Callbacks no_files = { 0 };
	static const Dwfl_Thread_Callbacks stepping = { .next_thread = next_thread,
		                                        .memory_read = read_word,
		                                        .set_initial_registers = set_registers };

	/* libdw knows where each architecture's notes have the registers. */
	Dwfl *notes_reader = must(dwfl_begin(&no_files));
	struct thread_starts starts = { .max_count = max_count };
	if (dwfl_core_file_attach(notes_reader, image->core) >= 0)
		dwfl_getthreads(notes_reader, add_thread, &starts);
	*ret = starts.items;
	*ret_count = starts.count;

	one_step.image = image;
	if (starts.count == 0 || !dwfl_attach_state(image->dwfl, image->core, 1, &stepping, NULL))
		return CORE_LACKS_REGISTERS;
	return 0;
}
