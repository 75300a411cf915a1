/*
 * Telling of a crash: in the journal here, to a hook in hook.h, and as metrics in metrics.h. A process's names and
 * words reach each as data, never as a command or a format.
 *
 * The entry that coredumpctl reads is sent under the crashed user's UID, so that it lands in the journal that they may
 * read. "journalctl -u" believes only root about a unit, so such a user's service gets the trace in a second entry.
 */
#pragma once

#include "answer/bug_book.h"
#include "crash/entry.h"
#include "store/records.h"

/* The trace of a crash whose entry for coredumpctl must wait for a long compression. Fails as that one does. */
int entry_trace(const struct store *store, const struct record *record, const struct history *history);
/* The entry that coredumpctl reads, with the trace. -EAGAIN if journald is not reading. */
int entry_coredump(const struct store *store, const struct record *record, const struct history *history,
                   bool is_first);
void entry_pattern_taken(const char *pattern);
