/* The text of a trace. */
#pragma once

#include "crash/record.h"
#include "explain/findings.h"

/* The record gives the threads' names. Whatever the process chose is made printable. */
char *findings_format(const struct findings *findings, const struct record *record);
/* The crashed thread's frames that matter. After an empty line, each group of the other threads has one line. */
char *findings_format_briefly(const struct findings *findings, const struct record *record);
