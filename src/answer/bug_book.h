/* The changes to one user's file of bugs (store/bug_files.h), while it is in memory. Pure. */
#pragma once

#include "base/units.h"
#include "crash/record.h"
#include "store/bug_files.h"

/* What is remembered of a crash's bug, and that in words. bug_memory.h finds it. */
#define NOTE_MAX_BYTES 500

/* Zeroed, nothing is known. */
struct history {
	uint64_t count, first_usec;
	uint64_t first_build; /* a hash, as record_build() gives it */
	struct label first_build_name;
	bool came_with_build; /* an earlier one is known to have run without it */

	struct label state; /* empty unless it was marked */
	uint64_t marked_usec;
	bool has_regressed;
	char note[NOTE_MAX_BYTES + 1];
};

/* "1.2-3, build ID 3fa4c2d19b07", or without the version. Empty if it is not known. */
struct label build_label(const struct record *record);
/* "3 times since TIME, first in build ID 3fa4c2d19b07". NULL for a crash without a signature. */
char *history_describe(const struct history *history, const struct record *record);
/* "marked fixed at TIME: NOTE". NULL unless it was marked. */
char *history_describe_state(const struct history *history);

/* Past these, what has been quiet for longest is forgotten. Marked bugs go last. */
#define BOOK_MAX_BUGS 1000
#define BOOK_MAX_BUILDS 200

/* Counts a crash, and gives its novelty. */
enum novelty book_add(json_t *book, const struct record *record);
/* The same, but a recent crash that is added again changes nothing, and gets the same novelty. */
enum novelty book_add_once(json_t *book, const struct record *record);
/* For a crash that was counted under another key, and has got its signature from a retrace. */
void book_follow(json_t *book, const struct record *record, const char *old_key);
/* Starts the crash's bug, which the book lacks, from one that was remembered under another key or in another book. */
void book_inherit(json_t *book, const struct record *record, const json_t *from_book, const char *from_key);
/* Whether the bug has struck in this build of the crash's program. */
bool book_has_build(const json_t *bug, const struct record *record);
/* Marks it for every service that has had it, and says whether any has. A note that is NULL leaves the earlier one. */
bool book_mark(json_t *book, const char *signature, const char *state, const char *note, uint64_t now_usec);
void book_keep_bounds(json_t *book);
struct history book_history(const json_t *book, const char *key);
