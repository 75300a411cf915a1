/*
 * Telling of a crash: in the journal here, to a hook in hook.h, and as metrics in metrics.h. A process's names and
 * words reach each as data, never as a command or a format.
 *
 * Each MESSAGE_ID is stable, and has a text in the catalog. No entry is waited for, since journald may be what has
 * crashed.
 */
#pragma once

#include "answer/history.h"
#include "store/records.h"

#define MESSAGE_STARTED "3f0c6a1d8b7e4c59a2d4e67b91c05f38"
#define MESSAGE_OUTCOME "b85e2c47d9a34f06913c7fa0e4d26b15"
#define MESSAGE_TRACE "9a4e71c2d05b4f83b6e1c7a85d3f20e9"
#define MESSAGE_SNAPSHOT "d27a90c4e1b64f5c8b3f6a0e95c7d412"
#define MESSAGE_OOM "58c1e7b39f0a4d2e96b4d8a17c3e5f60"
#define MESSAGE_PATTERN_TAKEN "6d19f4b3a07c48e2bc58d3e1f7a9024c"
/* systemd-coredump's, on which coredumpctl selects. */
#define MESSAGE_COREDUMP "fc2e22bc6ee647b6b90729ab34a250b1"

void entry_started(const struct record *record);
void entry_outcome(const struct store *store, const struct record *record);
/* Not even a record could be saved. */
void entry_lost(const struct record *record, const char *cause);
/* The trace of a crash whose entry for coredumpctl must wait for a long compression. Fails as that one does. */
int entry_trace(const struct store *store, const struct record *record, const struct history *history);
/* The entry that coredumpctl reads, with the trace. -EAGAIN if journald is not reading. */
int entry_coredump(const struct store *store, const struct record *record, const struct history *history,
                   bool is_first);
void entry_pattern_taken(const char *pattern);
