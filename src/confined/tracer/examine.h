/*
 * The whole examination of one crash. The image joins the core with the binaries (image.h). Each thread is unwound, by
 * tables where there are any and else by guesses that are marked as such (unwind.h, guess.h). The runtimes then say why
 * the crashed thread died. Nothing here has privileges, and the result is only data.
 */
#pragma once

#include "answer/tracing.h"
#include "tracer/image.h"

/* Each text is "" for none. */
struct last_words {
	const char *output, *error_report;
	bool output_is_own;
};

int examine(struct image *image, struct last_words words, bool is_snapshot, struct tracing *ret);
