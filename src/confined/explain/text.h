/* The text of a trace. */
#pragma once

#include "crash/record.h"
#include "explain/tracing.h"

/* The record gives the threads' names. Whatever the process chose is made printable. */
char *tracing_format(const struct tracing *tracing, const struct record *record);
/* The crashed thread's frames that matter. After an empty line, each group of the other threads has one line. */
char *tracing_format_briefly(const struct tracing *tracing, const struct record *record);
