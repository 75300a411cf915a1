/* What the tracer finds out about a crash, as data. The text and the signature are made from this. */
#pragma once

#include "base/arch.h"
#include "base/json.h"
#include "crash/cause.h"

/* Past these, the middle of a stack and the last stacks are left out. */
#define STACK_MAX_FRAMES 128U
#define FINDINGS_MAX_STACKS 256U
#define MESSAGE_MAX_BYTES KIB
#define FINDINGS_MAX_VALUES 128U

#define PYTHON_NEEDS_CORE "Its Python frames need the full core, which was not kept."

enum found_by {
	FOUND_BY_TABLES, /* the thread's registers, and then unwind tables */
	FOUND_BY_FRAME_POINTER,
	FOUND_BY_SCANNING,
};

/* Each text is NULL if it is not known. A frame of a script has only a function, a file and a line. */
struct stack_frame {
	uint64_t address;
	uint64_t stack_pointer;
	const char *called_as; /* the reporter that was called, if this frame has no name of its own */
	char *module;          /* its path */
	uint64_t module_offset;
	char *landmark; /* stands for the place in a function without a name */
	char *function, *file;
	uint64_t line;
	enum found_by found_by;
	bool is_inlined;     /* into the next frame */
	bool is_interrupted; /* the frames before it are a signal handler's */
	bool is_origin;      /* the signal that led to the crash arrived here */
	bool is_generated;   /* its code is in no binary */
	bool is_tail_call;   /* it has jumped to the frame before it, and left nothing on the stack */
	bool calls_pointer;  /* it has called the frame before it through a pointer */
	bool never_returns;
	bool takes_text; /* it has a parameter for one, or is declared like printf() */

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
	LANGUAGE_JAVASCRIPT,
	LANGUAGE_DOTNET,
};

/* The stack of one thread, or of several that are at the very same place. */
struct stack {
	uint64_t *tids;
	size_t thread_count;
	bool is_of_goroutines; /* whose IDs are then in tids */
	bool is_named;         /* by the cause of a hang */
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

/* An argument or a local variable of a frame of the crashed thread. */
struct variable {
	uint64_t frame; /* its index */
	char *name, *value;
};

struct findings {
	struct stack *stacks; /* the first is that of the crash */
	size_t stack_count;
	uint64_t hidden_threads, hidden_goroutines;
	char *remark; /* a sentence on frames that are missing */
	struct variable *variables;
	size_t variable_count;

	struct caught_signal caught;
	bool was_sent;      /* by another process; a snapshot counts so too */
	bool is_in_handler; /* the process of a snapshot has crashed, and is still in its own handler */
	bool has_aborted;   /* the crashed thread has sent the signal to itself */
	bool was_raised_again, is_fault, is_overflow, is_wild_jump;
	enum own_signal own_signal;
	enum instruction instruction; /* that the processor has refused */
	char *mapped_file;            /* in which a SIGBUS struck, at this offset */
	uint64_t mapped_offset;
	char *message, *cause;   /* from the runtime; the cause is a sentence */
	char *hang;              /* the cause of a snapshot */
	char *kind;              /* the type of an exception, or the test of an assertion */
	char *package, *version; /* from Go's build information */
};

void frame_free(struct stack_frame *frame);
void frames_free(struct frames *frames);
void stack_free(struct stack *stack);
void findings_free(struct findings *findings);
