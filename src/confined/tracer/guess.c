/*
 * A stack is full of old return addresses, and a frame pointer may be that of some outer function. So the first choice
 * is a return address whose call provably leads to the current function. The second is the frame pointer, and the last
 * any word that follows a call.
 */
#include "tracer/guess.h"

#include "tracer/signals.h"
#include "tracer/symbols.h"

#define SCAN_WORDS 1024
/* Where functions have no symbols, a call counts as leading to the code that lies this closely behind its target. */
#define SMALL_FUNCTION_BYTES KIB
#define MAX_FRAME_BYTES MIB

uint64_t call_before(const struct image *image, uint64_t address)
{
	uint8_t before[8];
	if (!image_is_code(image, address - 1) ||
	    source_read(image->memory, before, sizeof(before), address - sizeof(before)) < 0)
		return 0;
	uint64_t target = image->head->architecture->calls->call_target(before, address);
	if (target != UNKNOWN && !image_is_code(image, target))
		return 0;
	return target;
}

const char *stub_import(const struct image *image, uint64_t stub)
{
	const struct call_layout *calls = image->head->architecture->calls;
	uint8_t bytes[16];
	if (!calls->jump_slot || source_read(image->memory, bytes, sizeof(bytes), stub) < 0)
		return NULL;
	return symbols_import_at(image, calls->jump_slot(bytes, stub));
}

static bool stub_leads_to(const struct image *image, uint64_t stub, uint64_t code)
{
	const char *imported = stub_import(image, stub);
	struct symbols symbols = symbols_of((struct image *)image);
	const char *name = symbols.name_at(symbols.context, code);
	return !is_empty(imported) && name && strncmp(name, imported, strlen(imported)) == 0 &&
	       strchr("@", name[strlen(imported)]);
}

static bool call_leads_to(const struct image *image, uint64_t target, uint64_t code)
{
	if (target == 0 || target == UNKNOWN)
		return false;
	uint64_t start = symbols_function_start(image, code);
	if (start == 0)
		return code - target < SMALL_FUNCTION_BYTES;
	return target == start || stub_leads_to(image, target, code);
}

/* Other registers that the function may have saved are not known any more. */
static void return_from(const struct image *image, struct registers *registers, uint64_t place, uint64_t frame_pointer)
{
	const struct call_layout *calls = image->head->architecture->calls;
	*registers = (struct registers){ .pc = image_return_address(image, place),
		                         .has_rough_stack_pointer = calls->link_register != NO_REGISTER };
	registers_set(registers, calls->stack_pointer, place + image->head->word_bytes);
	registers_set(registers, calls->frame_pointer, frame_pointer);
}

bool guess_by_frame_pointer(const struct image *image, struct registers *registers)
{
	size_t word = image->head->word_bytes;
	uint64_t frame = registers->values[image->head->architecture->calls->frame_pointer];
	if (frame % word != 0 || image_word(image, frame + word) == 0)
		return false;
	return_from(image, registers, frame + word, image_word(image, frame));
	return true;
}

/* The place of the return address that the frame pointer leads to, or 0 if that looks wrong. */
static uint64_t check_frame_pointer(const struct image *image, const struct registers *registers)
{
	const struct call_layout *calls = image->head->architecture->calls;
	size_t word = image->head->word_bytes;
	uint64_t frame = registers->values[calls->frame_pointer], caller = image_return_address(image, frame + word);
	if (frame % word != 0 || frame - registers->values[calls->stack_pointer] > MAX_FRAME_BYTES)
		return 0;
	if (call_before(image, caller) != 0 || signal_is_trampoline(image, caller))
		return frame + word;

	/* Generated code is in no binary, but its frames form a chain. */
	bool is_generated =
		!image_module(image, registers->pc) && !image_module(image, caller) && caller >= BLOCK_BYTES;
	if (is_generated && image_word(image, frame) - frame - 1 < MAX_FRAME_BYTES)
		return frame + word;
	return 0;
}

/* 0 unless the frame was stopped in mid-flight, on an architecture that has such a register. */
static uint64_t read_link_register(const struct image *image, const struct registers *registers)
{
	int number = image->head->architecture->calls->link_register;
	if (!registers->is_exact || !registers_has(registers, number))
		return 0;
	return core_notes_plain_address(image->notes, registers->values[number]);
}

/* A function that calls no other need not save its return address, which then is only in the link register. */
static bool guess_from_leaf(const struct image *image, struct registers *registers)
{
	uint64_t caller = read_link_register(image, registers), target = call_before(image, caller);
	uint64_t saved_place = check_frame_pointer(image, registers);
	if (target == 0 || (saved_place && image_return_address(image, saved_place) == caller))
		return false;

	/* After a call of its own, the register points into the function itself. */
	uint64_t start = symbols_function_start(image, registers->pc);
	bool is_elsewhere = image_module(image, caller) != image_module(image, registers->pc) ||
	                    (start != 0 && start != symbols_function_start(image, caller - 1));
	if (!is_elsewhere && !call_leads_to(image, target, registers->pc))
		return false;

	registers->pc = caller;
	registers->is_exact = false;
	registers->has_rough_stack_pointer = true;
	return true;
}

bool guess_caller(const struct image *image, struct registers *registers, enum found_by *ret_found_by)
{
	if (guess_from_leaf(image, registers)) {
		*ret_found_by = FOUND_BY_SCANNING;
		return true;
	}
	const struct call_layout *calls = image->head->architecture->calls;
	size_t word = image->head->word_bytes;
	uint64_t start = registers->values[calls->stack_pointer], code = registers_code(registers);
	uint64_t by_frame_pointer = check_frame_pointer(image, registers), proved = 0, possible = 0;
	uint64_t end = MIN(start + SCAN_WORDS * word, by_frame_pointer ?: UNLIMITED);

	for (uint64_t place = start; place < end && !proved; place += word) {
		uint64_t value = image_return_address(image, place), target = call_before(image, value);
		if (call_leads_to(image, target, code))
			proved = place;
		if (!possible && (target != 0 || (image_is_code(image, value) && signal_is_trampoline(image, value))))
			possible = place;
	}

	if (!proved && by_frame_pointer) {
		*ret_found_by = FOUND_BY_FRAME_POINTER;
		return guess_by_frame_pointer(image, registers);
	}
	if (!proved && !possible)
		return false;

	/* If the function has made a frame of its own, the caller's frame pointer lies below the return address. */
	uint64_t place = proved ?: possible, frame_pointer = registers->values[calls->frame_pointer];
	if (frame_pointer == place - word)
		frame_pointer = image_word(image, frame_pointer);
	return_from(image, registers, place, frame_pointer);
	*ret_found_by = FOUND_BY_SCANNING;
	return true;
}

bool guess_after_wild_call(const struct image *image, struct registers *registers)
{
	const struct call_layout *calls = image->head->architecture->calls;
	bool is_pushed = calls->link_register == NO_REGISTER;
	uint64_t caller = read_link_register(image, registers);
	if (is_pushed)
		caller = image_word(image, registers->values[calls->stack_pointer]);
	if (call_before(image, caller) == 0)
		return false;

	registers->pc = caller;
	registers->is_exact = false;
	if (is_pushed)
		registers->values[calls->stack_pointer] += image->head->word_bytes;
	return true;
}
