/* The text of a trace. */
#pragma once

#include "answer/tracing.h"
#include "crash/record.h"

/* The record gives the threads' names. Whatever the process chose is made printable. */
char *tracing_format(const struct tracing *tracing, const struct record *record);

/* These two read such a text. */
/* Its sections of Python frames, or NULL. */
char *trace_copy_python_frames(const char *trace);
/* How many names and lines the crashed thread's frames have, other than Python's. */
size_t trace_count_knowledge(const char *trace);
