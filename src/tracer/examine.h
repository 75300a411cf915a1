/* The whole examination of one crash. */
#pragma once

#include "trace/tracing.h"
#include "tracer/image.h"

/* output and error_report are "" for none. */
int examine(struct image *image, const char *output, const char *error_report, struct tracing *ret);
