/* Messages: to stderr, or to the journal without ever waiting for it. */
#pragma once

#include <syslog.h>

#include "base/text.h"

enum log_target {
	LOG_TO_STDERR = 1,
	LOG_TO_STDOUT = 2,
	LOG_TO_JOURNAL = 4,
	LOG_TO_KMSG = 8, /* takes what the journal cannot take at once */
};

void log_set_targets(unsigned targets);
unsigned log_get_targets(void);
/* For a program that is about to lose the right to open them. */
void log_keep_open(void);

/* Whatever the arguments hold, the message is one printable line. */
void log_line(int priority, const char *format, ...) PRINTF(2);
/* Logs "MESSAGE: cause" and returns error, a -errno. */
int log_failure(int error, const char *format, ...) PRINTF(2);
/* A message of one or more lines, with further journal fields as "KEY=value". fields may be NULL. */
int log_entry(int priority, const char *message, const struct text_list *fields);
/* The same, for this user's own journal. */
int log_entry_as(uid_t uid, int priority, const char *message, const struct text_list *fields);
/* The same, for the journal alone. The message must be printable. */
int log_to_journal(uid_t uid, int priority, const char *message, const struct text_list *fields);
