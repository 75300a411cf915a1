/* Sizes, durations and signals, as people write and read them. */
#pragma once

#include "base/base.h"

/* A short text that is returned by value, so that it can stand in an argument list. */
struct label {
	char text[48];
};

enum quantity_status {
	QUANTITY_VALID,
	QUANTITY_NO_UNIT,
	QUANTITY_AMBIGUOUS, /* a duration in "M" */
	QUANTITY_NEGATIVE,
	QUANTITY_TOO_LARGE,
	QUANTITY_NOT_UNDERSTOOD,
};

/* "infinity" is UNLIMITED, and so is a duration of "never". */
enum quantity_status size_parse(const char *text, uint64_t *ret_bytes);
enum quantity_status duration_parse(const char *text, uint64_t *ret_usec);
enum quantity_status percent_parse(const char *text, uint64_t *ret_millionths);
enum quantity_status count_parse(const char *text, uint64_t *ret);

struct label size_label(uint64_t bytes);
struct label duration_label(uint64_t usec);
/* Sixteen hexadecimal digits. */
struct label hash_label(uint64_t hash);

/* "SIGSEGV", or "signal 70". */
struct label signal_label(uint64_t number);
/* Takes 11, SEGV or SIGSEGV, in any case. */
int signal_parse(const char *text);
