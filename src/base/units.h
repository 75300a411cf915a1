/* Sizes, durations and signals, as people write and read them. */
#pragma once

#include "base/base.h"

/* A short text that is returned by value, so that it can stand in an argument list. */
struct label {
	char text[48];
};

/*
 * The parsers give -ENODATA for a number with no unit, -EDOM for a negative one, -ERANGE for one
 * that is too large, and -EINVAL for anything else. "infinity" is UNLIMITED.
 */
int size_parse(const char *text, uint64_t *ret_bytes);
int duration_parse(const char *text, uint64_t *ret_usec);
int percent_parse(const char *text, uint64_t *ret_millionths);

struct label size_label(uint64_t bytes);
struct label duration_label(uint64_t usec);

/* "SIGSEGV", or "signal 70". */
struct label signal_label(uint64_t number);
/* Takes 11, SEGV or SIGSEGV, in any case. */
int signal_parse(const char *text);
