/* Signal frames, by the layout of the architecture. No unwind table is needed, since Go and musl have none for them. */
#include "tracer/signals.h"

#include <signal.h>

#include "elfcore/stacks.h"

/* The start of a siginfo_t. */
struct signal_info {
	int32_t number, error, code, padding;
	union {
		uint64_t address;
		struct {
			uint32_t pid, uid;
		};
	};
};

bool signal_is_trampoline(const struct image *image, uint64_t address)
{
	const struct signal_layout *layout = image->head->architecture->signals;
	char code[16];
	return layout && source_read(image->memory, code, layout->trampoline_bytes, address) >= 0 &&
	       memcmp(code, layout->trampoline, layout->trampoline_bytes) == 0;
}

uint64_t signal_find_context(const struct image *image, const struct registers *registers)
{
	const struct signal_layout *layout = image->head->architecture->signals;
	const struct call_layout *calls = image->head->architecture->calls;
	uint64_t lowest = registers->values[calls->stack_pointer] + layout->context_offset;
	if (!registers->has_rough_stack_pointer)
		return lowest;

	/* The kernel points the frame pointer at a second copy of two of the saved registers, above the context. */
	uint64_t copy = registers->values[calls->frame_pointer];
	for (uint64_t context = align_up(lowest, 16); context < copy && copy - context < MIB; context += 16)
		if (image_word(image, context + layout->registers[calls->frame_pointer]) == image_word(image, copy) &&
		    image_word(image, context + layout->registers[calls->link_register]) ==
		            image_word(image, copy + 8) &&
		    image_word(image, context + layout->registers[calls->stack_pointer]) != 0)
			return context;
	return 0;
}

bool signal_read_registers(const struct image *image, uint64_t context, struct registers *ret)
{
	const struct signal_layout *layout = image->head->architecture->signals;
	*ret = (struct registers){ .is_exact = true };
	for (size_t i = 0; i < layout->register_count; i++)
		registers_set(ret, i, source_word(image->memory, context + layout->registers[i]));
	return source_read(image->memory, &ret->pc, sizeof(ret->pc), context + layout->program_counter) >= 0;
}

/* What the processor's last trap in this thread was. The kernel saves it for every handler. */
static struct caught_signal read_trap(const struct image *image, uint64_t context)
{
	const struct signal_layout *layout = image->head->architecture->signals;
	enum trap trap = layout->read_trap(image->memory, context);
	struct caught_signal caught = NO_CAUGHT_SIGNAL;
	if (trap == TRAP_PAGE_FAULT) {
		caught.number = SIGSEGV;
		caught.fault_address = source_word(image->memory, context + layout->trap_address);
	} else if (trap == TRAP_PROTECTION) {
		caught.number = SIGSEGV;
		caught.code = SI_KERNEL;
	} else if (trap == TRAP_ILLEGAL_INSTRUCTION) {
		caught.number = SIGILL;
		caught.code = ILL_ILLOPN;
	}

	/* A page fault may be either, and a handler raises the one that it got. */
	if (caught.number == SIGSEGV && image->notes->signal == SIGBUS)
		caught.number = SIGBUS;
	return caught;
}

/*
 * Without SA_SIGINFO the place of the siginfo_t holds whatever was on the stack, so it counts only if all of it
 * fits.
 */
struct caught_signal signal_read_caught(const struct image *image, uint64_t context)
{
	struct caught_signal trap = read_trap(image, context), caught = NO_CAUGHT_SIGNAL;
	struct signal_info info;
	uint8_t rest[96];
	uint64_t place = context + image->head->architecture->signals->signal_info;
	if (source_read(image->memory, &info, sizeof(info), place) < 0 ||
	    source_read(image->memory, rest, sizeof(rest), place + 32) < 0 || !is_zero(rest + 16, sizeof(rest) - 16) ||
	    info.number <= 0 || info.number >= _NSIG || info.error != 0 || info.padding != 0)
		return trap;

	caught.number = info.number;
	caught.code = info.code;
	if (info.code == SI_USER || info.code == SI_TKILL) {
		if (info.pid == 0 && info.uid == 0 && trap.number != UNKNOWN)
			return trap;
		if (info.pid != image->notes->pid) {
			caught.sender_pid = info.pid;
			caught.sender_uid = info.uid;
		}
	} else if (signal_is_fault(info.number) && info.code > 0 && info.code != SI_KERNEL) {
		if (trap.fault_address != UNKNOWN && info.number == SIGSEGV && trap.fault_address != info.address)
			return trap;
		caught.fault_address = info.address;
	}
	return caught;
}

uint64_t signal_find_old_context(const struct image *image, const struct registers *registers)
{
	const struct architecture *architecture = image->head->architecture;
	if (!architecture->signals)
		return 0;

	int number = architecture->calls->stack_pointer;
	uint64_t pointer = registers->values[number];
	for (uint64_t context = pointer / 16 * 16; pointer - context < OLD_SIGNAL_FRAME_BYTES && context > 0;
	     context -= 16)
		if (source_word(image->memory, context + architecture->signals->program_counter) == registers->pc &&
		    source_word(image->memory, context + architecture->signals->registers[number]) == pointer)
			return context;
	return 0;
}
