/* The signature: the same for the same bug, wherever it was loaded. */
#pragma once

#include "base/text.h"

#define TRACE_MAX_FRAMES 64

struct frame_name {
	char *function;     /* demangled, or NULL */
	const char *module; /* the last part of its path, or NULL */
	uint64_t module_offset;
	bool interrupted; /* the frames above it are a signal handler's */
};

/* The names that stand for the bug, the innermost first. */
void signature_frames(const struct frame_name *frames, size_t count, bool overflowed, struct text_list *ret);
/* Sixteen hexadecimal digits. */
char *signature_make(uint64_t signal_number, char *const *names, size_t count);
