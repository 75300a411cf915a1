/* What the tracer finds out about a crash, as data. The text and the signature are made from this. */
#pragma once

#include "base/json.h"

/* Past these, the middle of a stack and the last stacks are left out. */
#define STACK_MAX_FRAMES 128U
#define TRACING_MAX_STACKS 256U
#define MESSAGE_MAX_BYTES KIB

enum found_by {
	FOUND_BY_TABLES, /* the thread's registers, and then unwind tables */
	FOUND_BY_FRAME_POINTER,
	FOUND_BY_SCANNING,
};

/* Each text is NULL if it is not known. A frame of Python or Java has only a function, a file and a line. */
struct stack_frame {
	uint64_t address;
	uint64_t stack_pointer; /* it stays in the tracer */
	char *module;           /* its path */
	uint64_t module_offset;
	uint64_t code_offset; /* from a point in its own function, so that a new build need not move it */
	char *function, *file;
	uint64_t line;
	enum found_by found_by;
	bool is_inlined;     /* into the next frame */
	bool is_interrupted; /* the frames before it are a signal handler's */
	bool is_origin;      /* the signal that led to the crash arrived here */

	/* It ends a cycle of so many frames, which was there so many times and is given once. */
	uint64_t cycle_frames, cycle_count;
	uint64_t omitted; /* frames that came after it and are left out */
};

/* The innermost comes first. */
struct frames {
	struct stack_frame *items;
	size_t count;
};

enum language {
	LANGUAGE_NONE,
	LANGUAGE_PYTHON,
	LANGUAGE_JAVA,
};

/* The stack of one thread, or of several that are at the very same place. */
struct stack {
	uint64_t *tids;
	size_t thread_count;
	struct frames native;
	bool ends_early;
	enum language language;
	struct frames script; /* in that language */
};

/* What a process's own handler caught. Each number is UNKNOWN if it is not known. */
struct caught_signal {
	uint64_t number, fault_address, sender_pid, sender_uid;
	int64_t code;
};

#define NO_CAUGHT_SIGNAL ((struct caught_signal){ UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, INT64_MIN })

struct tracing {
	struct stack *stacks; /* the first is that of the crash */
	size_t stack_count;
	uint64_t hidden_threads;
	bool lacks_python_frames; /* they need the full core */

	struct caught_signal caught;
	bool was_raised_again, is_fault, is_overflow, is_wild_jump;
	char *message, *cause;   /* from the runtime; the cause is a sentence */
	char *package, *version; /* from Go's build information */
};

void frames_free(struct frames *frames);
void stack_free(struct stack *stack);
void tracing_free(struct tracing *tracing);

json_t *tracing_to_json(const struct tracing *tracing);
/* It believes nothing: every list and text is cut to its limit. */
void tracing_from_json(struct tracing *ret, const json_t *object);
