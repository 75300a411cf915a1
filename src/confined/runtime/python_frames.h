/* The frames of CPython are on its heap. The reader walks them too, to put just those bytes into a stacks core. */
#pragma once

#include "runtime/runtime.h"

struct python_places {
	uint64_t runtime;   /* _PyRuntime */
	uint64_t code_type; /* PyCode_Type, or 0 if that is not known */
	unsigned minor_version;
};

/* False for a version that is not known. */
bool python_read_threads(struct source memory, struct python_places places, struct script_threads *threads);
/* Of the scene it needs only the memory, symbols.find, and what says which memory there is. */
void python_find_threads(const struct scene *scene, struct script_threads *threads);
