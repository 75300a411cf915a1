/* The arguments and local variables of the crashed thread's top frames, if they are numbers, pointers or enums. */
#pragma once

#include "tracer/unwind.h"

/* The walk is that of the first stack, and of the thread with this ID. */
void values_find(const struct image *image, const struct walk *walk, uint64_t tid, struct findings *findings);
