/* The text of a trace. */
#pragma once

#include "crash/record.h"
#include "explain/tracing.h"

/* The record gives the threads' names. Whatever the process chose is made printable. */
char *tracing_format(const struct tracing *tracing, const struct record *record);
