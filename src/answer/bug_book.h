/* The changes to one user's file of bugs (store/bug_files.h), while it is in memory. Pure. */
#pragma once

#include "answer/history.h"
#include "store/bug_files.h"

/* Past these, what has been quiet for longest is forgotten. Marked bugs go last. */
#define BOOK_MAX_BUGS 1000
#define BOOK_MAX_BUILDS 50

/* Counts a crash, and gives its novelty. */
enum novelty book_add(json_t *book, const struct record *record);
/* The same, but a recent crash that is added again changes nothing, and gets the same novelty. */
enum novelty book_add_once(json_t *book, const struct record *record);
/* For a crash that was counted under another key, and has got its signature from a retrace. */
void book_follow(json_t *book, const struct record *record, const char *old_key);
/* The bug is made if need be. A note that is NULL leaves the earlier one. */
void book_mark(json_t *book, const char *key, const char *state, const char *note, uint64_t now_usec);
void book_keep_bounds(json_t *book);
struct history book_history(const json_t *book, const char *key);
