/*
 * An optimized function may end by jumping to another, and then leaves no frame. The same bug would have other frames
 * in every build. But its caller's code shows that it was called, and its debug information where it jumped.
 */
#pragma once

#include "tracer/unwind.h"

/* Adds the frames that lie between this one of a walk and the one before it. */
void tail_calls_add(const struct image *image, const struct raw_frame *caller, struct frames *frames);
