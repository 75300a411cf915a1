/*
 * A log is often shared: with earlier runs, and with other processes. So a text from it counts only if the process is
 * proved to have printed it. The journal knows who wrote each line. Otherwise the crashed thread has to have the very
 * text at hand: on its stack, or where its stack or its registers point. Printing it was the last thing that it did.
 */
#pragma once

#include "runtime/runtime.h"

struct evidence_block {
	uint64_t address;
	char *bytes; /* with a NUL behind them */
	size_t length;
};

/* The memory that the crashed thread has at hand. It is gathered once, when it is first needed. */
struct evidence {
	struct evidence_block *blocks; /* the first is the stack */
	size_t count, followed;        /* how many there are, and the pointers of how many have been followed */
};

void evidence_free(struct evidence *evidence);

const struct evidence *scene_evidence(const struct scene *scene);
/*
 * Whether the text is there whole, or else is made of strings that are, with only punctuation and numbers between, or
 * by a format of printf() that is.
 */
bool scene_has_printed(const struct scene *scene, const char *text);
bool scene_has_number(const struct scene *scene, uint64_t number);
/* Looks one pointer further from now on, as for a text in a box. */
void scene_widen_evidence(const struct scene *scene);
/* Whether these bytes lie at this offset of something that the thread points to. */
bool scene_points_to(const struct scene *scene, const void *bytes, size_t length, size_t offset);
/* What follows the prefix on the last line that starts with it, and that the process has printed; or NULL. */
char *scene_printed_line(const struct scene *scene, const char *prefix);

/* Steps back through the lines of the output. Start with NULL. Gives NULL before the first. */
const char *scene_previous_line(const struct scene *scene, const char *line);
