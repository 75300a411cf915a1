/*
 * The store remembers each bug by its signature, for longer than it keeps the bug's crashes. So it can say whether a
 * crash is news: its novelty. Each user has a file, and each service its own entries, so nobody's crashes change
 * another's novelty.
 *
 * A file that is missing is made from the records. That is how an older store gets its files. A file is on the disk
 * before the record that it concerns is saved, and adding a crash twice changes nothing, so a kill loses no count.
 *
 * A file holds 1,000 bugs with 200 IDs of builds each. Past that, the one that has been quiet for longest is
 * forgotten, and marked bugs go last. Past 1,000 files, those go that have no mark and whose user has no stored crash.
 * For the first minute after its start, the daemon lets a new crash wait while it retraces the older ones of the same
 * program.
 */
#pragma once

#include "answer/bug_book.h"

/* Past so many files, one goes for each new one, if it has no mark and its user has no crash in the store. */
#define BUG_FILES_MAX 1000

/* Whether the crash is of a kind that is remembered, and has not been so far. */
bool bug_awaits_memory(const struct record *record);
/* Counts the crash, and sets its novelty. It does that after a failure too, as well as it can. */
int bug_remember(const struct store *store, struct record *record);
/* For a crash that has been traced again, and whose key was another before. */
int bug_follow(const struct store *store, const struct record *record, const char *old_key);
/* Makes the files, in a store that has none. It comes before any pruning. */
int bugs_adopt(const struct store *store);

/* The signatures that start like this, or did before a retrace. */
int bugs_find(const struct store *store, const char *start, struct text_list *ret);
/* Marks the bug for each user and service that has had it. record is a crash with that signature, or NULL. */
int bug_mark(const struct store *store, const char *signature, const struct record *record, const char *state,
             const char *note);

/* It needs only the right to read the crash. */
struct history bug_history(const struct store *store, const struct record *record);
