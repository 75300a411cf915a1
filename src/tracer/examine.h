/* The whole examination of one crash. */
#pragma once

#include "answer/tracing.h"
#include "tracer/image.h"

/* Each text is "" for none. */
struct last_words {
	const char *output, *error_report;
	bool output_is_own;
};

int examine(struct image *image, struct last_words words, struct tracing *ret);
