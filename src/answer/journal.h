/* What the journal knows of a crash. A build without libsystemd finds nothing there. */
#pragma once

#include "build.h"
#include "crash/record.h"

/* A line that was written before the crash may be logged after it. */
#define LOGGING_DELAY_USEC (2 * SEC)

#if HAS_SERVICE
/* The last messages of the process, or NULL. */
char *journal_read_output(const struct record *record, size_t max_bytes);
/* Whether systemd has said that the unit's watchdog ran out. */
bool journal_shows_watchdog(const struct record *record);
bool journal_has_entry(const struct record *record, const char *message_id);
#else
#define journal_read_output(record, max_bytes) NULL
#define journal_shows_watchdog(record) false
#define journal_has_entry(record, message_id) false
#endif
