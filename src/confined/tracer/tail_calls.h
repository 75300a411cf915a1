/*
 * An optimized function may end by jumping to another, and then leaves no frame. The same bug would have other frames
 * in every build. But its caller's code shows that it was called, and its debug information where it jumped.
 */
#pragma once

#include "explain/tracing.h"
#include "tracer/image.h"

/* Adds the frames that lie between the function with this code and the call that returns to this address. */
void tail_calls_add(const struct image *image, uint64_t callee_code, uint64_t return_address, struct frames *frames);
