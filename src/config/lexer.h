/* The lines of a config file, however an editor saved them. */
#pragma once

#include "base/base.h"

enum line_type {
	LINE_BLANK,
	LINE_SECTION,
	LINE_ASSIGNMENT,
	LINE_BAD_SECTION,
	LINE_BAD
};

/* The strings point into the text. */
struct line {
	enum line_type type;
	char *key;   /* or a section's kind; or all of a bad line */
	char *value; /* or a section's name */
};

/* A copy in UTF-8 with plain line ends, spaces and quotes. NULL if the bytes are no text. */
char *lexer_normalize(const char *bytes, size_t length);
/* Takes one line apart, in place. */
struct line lexer_line(char *text);
/* Removes quotes that stand around the whole value. */
char *lexer_unquote(char *value);
