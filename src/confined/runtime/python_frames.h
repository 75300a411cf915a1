/* The frames of CPython are on its heap. The reader walks them too, to put just those bytes into a snapshot. */
#pragma once

#include "runtime/runtime.h"

/* Of the scene it needs only the memory, symbols.find, and what says which memory there is. */
void python_find_threads(const struct scene *scene, struct script_threads *threads);
