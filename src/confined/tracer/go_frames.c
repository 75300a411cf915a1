/* The layouts of frames are those of Go's internal ABI. */
#include "tracer/go_frames.h"

#include "runtime/runtime.h"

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

bool go_step(const struct image *image, uint64_t frame_bytes, bool was_injected, struct registers *registers)
{
	if (image->head->architecture->calls->link_register == NO_REGISTER)
		step_on_x86(image, frame_bytes, registers);
	else
		step_on_arm64(image, frame_bytes, was_injected, registers);
	registers->is_exact = was_injected;
	return registers->pc != 0;
}
