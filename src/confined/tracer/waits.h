/* What the threads of a snapshot wait for. */
#pragma once

#include "tracer/unwind.h"

/*
 * walks are those of the notes' first threads. Gives a cause, or NULL on an architecture whose system calls are not
 * known. ret_first gets the index of a thread that is in a deadlock, or else 0.
 */
char *waits_describe(struct image *image, const struct walk *walks, size_t count, size_t *ret_first);
