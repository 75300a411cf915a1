/* Small pieces of memory beside the stacks, from which the tracer can tell why a process aborted. */
#pragma once

#include "elfcore/stacks.h"

/* How far a C++ exception is looked for above the stack pointer. */
#define EXCEPTION_REACH_BYTES (16 * KIB)
/* So much is kept below the stack pointer of a thread that aborts: the calls that printed why have been there. */
#define RETURNED_FRAMES_BYTES (10 * KIB)
/* The most that is kept of any text. */
#define CLUE_TEXT_BYTES KIB

/* A C++ exception's object lies behind the header that starts with its class word, and its type before it. */
#define EXCEPTION_OBJECT_OFFSET 32
#define EXCEPTION_TYPE_OFFSET (-80)

struct found_exception {
	uint64_t pointer; /* the place that leads to it */
	uint64_t header;  /* 0 for none */
	uint64_t object;  /* for one that is thrown again, this is the first one's */
};

/* The first exception of libstdc++ or libc++abi to which a word in the range points. */
struct found_exception exception_find(struct source memory, struct range range);

/* glibc keeps its last words in a mapping of their own, which starts with its size. */
bool is_abort_message(struct source memory, uint64_t address);
/* Whether the first line is one of V8's list of frames: it ends with ":LINE:COLUMN", perhaps in brackets. */
bool starts_with_script_frame(const char *text);

/* Adds them to the stacks' ranges. No symbol is looked up and nothing is believed: it only follows pointers. */
void clues_select(struct stacks *stacks, const struct thread_stacks *crashed);
