/* Where CPython 3.10 to 3.15 keep what leads to their frames. */
#pragma once

#include "runtime/runtime.h"

#define NO_FIELD UNKNOWN
/* From 3.13 on, _PyRuntime starts with this, and tells its version. */
#define PYTHON_COOKIE "xdebugpy"

/* Offsets in bytes, in the order in which they are followed. */
struct python_layout {
	unsigned minor_version;
	uint64_t first_interpreter;                               /* in _PyRuntime */
	uint64_t next_interpreter, first_thread;                  /* in an interpreter */
	uint64_t next_thread, thread_id, native_id, thread_frame; /* in a thread's state */
	uint64_t inner_frame;                        /* in what thread_frame points to, where that is no frame yet */
	uint64_t previous, code, instruction, owner; /* in a frame */
	uint64_t file, name, line_table, first_line, bytecode; /* in a code object */
	uint64_t copy_index, copies; /* free-threaded: which of a code object's copies of its bytecode a frame runs */
	uint64_t type;               /* in any object */
	uint64_t bytes_length, bytes_data;
	uint64_t text_length, text_state, ascii_data, other_data;
	unsigned text_kind_bit; /* in the state: three bits of kind, and then "compact" and "ASCII" */
};

/* runtime is the address of _PyRuntime. False for a version that is not known. */
bool python_find_layout(struct source memory, uint64_t runtime, unsigned minor_version, struct python_layout *ret);
