/* Steps through Go's frames, by the sizes in its own table. */
#pragma once

#include "tracer/go_module.h"
#include "tracer/registers.h"

/*
 * Changes the registers to the caller's, or gives false. frame_bytes is from go_frame_bytes(). was_injected says that
 * the runtime faked the call, from an instruction that a signal had interrupted.
 */
bool go_step(const struct image *image, uint64_t frame_bytes, bool was_injected, struct registers *registers);
