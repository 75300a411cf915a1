/* The part that each frame has in a crash. The signature, the place and the overview all go by this. */
#pragma once

#include "base/text.h"
#include "explain/findings.h"

enum role {
	ROLE_OWN,
	ROLE_INSTALLED, /* in a library or a package that the program uses */
	ROLE_RUNTIME    /* in the language's own library, or its interpreter */
};

/* The native frames of a stack, each with its plain name or "". */
struct named_frames {
	const struct stack_frame *frames;
	struct text_list names;
	size_t first;            /* that is past the signal handlers, and past what only reports */
	size_t end;              /* from here on, what is found depends on chance, or is an interpreter's */
	const char *interpreter; /* the module that runs the stack's script, or NULL */
};

struct named_frames name_frames(const struct findings *findings, const struct stack *stack);
void named_frames_free(struct named_frames *named);
enum role role_of_frame(const struct named_frames *named, size_t index);
enum role role_in_script(const struct stack_frame *frame, enum language language);

/* The index of the crashed thread's first frame that is not its runtime's. There must be a stack. */
size_t first_frame_of_program(const struct findings *findings);
/* "price at shop.c:18", for the frame at which a person would start to look. NULL if there is none. */
char *location_find(const struct findings *findings, const struct stack *stack);
/* The same words for any frame, with its plain name. */
char *frame_describe(const struct stack_frame *frame, const char *name);
