/* Finding a frame's caller where there are no unwind tables, as in musl or in generated code. */
#pragma once

#include "explain/findings.h"
#include "tracer/image.h"
#include "tracer/registers.h"

/* Each changes the registers to those of the caller, or gives false. The architecture must have its calls described. */
bool guess_by_frame_pointer(const struct image *image, struct registers *registers);
bool guess_caller(const struct image *image, struct registers *registers, enum found_by *ret_found_by);
/* After a call through a bad pointer, the return address is still where the call left it. */
bool guess_after_wild_call(const struct image *image, struct registers *registers);
/* The target of the call before the address: UNKNOWN for an indirect one, and 0 if there is no call. */
uint64_t call_before(const struct image *image, uint64_t address);
/* A call into another binary goes to a stub, which jumps through a pointer. Gives the name that it stands for, or NULL.
 */
const char *stub_import(const struct image *image, uint64_t stub);
