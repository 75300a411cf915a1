/* Turns a walk into frames that a person can read. */
#pragma once

#include "tracer/unwind.h"

/* A recursion is given once, and the middle of what is still too long is left out. */
struct frames fold_walk(const struct image *image, const struct walk *walk);
