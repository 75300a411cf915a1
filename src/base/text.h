/* Strings: building them, taking them apart, and making untrusted ones safe to store or show. */
#pragma once

#include "base/base.h"

#define HEX_DIGITS "0123456789abcdef"

char *text_format(const char *format, ...) PRINTF(1) __attribute__((returns_nonnull));
char *text_copy(const char *text) __attribute__((returns_nonnull));
/* NULL stays NULL. */
char *text_copy_or_null(const char *text);
/* Frees the old text, and keeps a copy of the new one, which may be NULL. */
void text_replace(char **text, const char *value);
/* *text may be NULL. The arguments may point into it. */
void text_append(char **text, const char *format, ...) PRINTF(2);
void text_set(char **text, const char *format, ...) PRINTF(2);

/* What follows the prefix, or NULL. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* Whether a list of words between blanks, which may be NULL, has the word of this length. */
bool words_have(const char *list, const char *word, size_t length);
char *text_trim(char *text);
/* Digits only: no sign, no space, no overflow. */
bool text_to_number(const char *text, uint64_t *ret);
/* What follows "key" at the start of a line, past any blanks; or NULL. */
const char *text_field(const char *text, const char *key);
uint64_t text_field_number(const char *text, const char *key);

/* Valid UTF-8 from any bytes, with \xNN for those that are not. text_unescape() is its exact inverse. */
char *text_escape(const char *text) __attribute__((returns_nonnull));
char *text_unescape(const char *text) __attribute__((returns_nonnull));
/* For terminals and logs: control characters and direction overrides become \xNN too. */
char *text_printable(const char *text) __attribute__((returns_nonnull));
/* The same, but line breaks stay. */
char *text_printable_lines(const char *text) __attribute__((returns_nonnull));

/* The same, but each line break becomes a blank. */
char *text_one_line(const char *text) __attribute__((returns_nonnull));

/* A list that owns its texts. */
struct text_list {
	char **items;
	size_t count;
};
void text_list_add(struct text_list *list, const char *format, ...) PRINTF(2);
void text_list_free(struct text_list *list);

/* Finds the likely meaning of a misspelt word: offer each candidate, then read best. */
struct suggestion {
	const char *word;
	const char *best;
	size_t distance;
};
void suggestion_offer(struct suggestion *suggestion, const char *candidate);
