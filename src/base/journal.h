/* The way to journald, which may be the very process that crashed. */
#pragma once

#include "base/text.h"

/* Whether a journal listens, however slowly. */
bool journal_exists(void);
int journal_connect(void);
/*
 * Sends "KEY=value" fields as one entry, without waiting. -EAGAIN when journald is not reading. Another user's ID puts
 * the entry into that user's own journal, and takes CAP_SETUID.
 */
int journal_send(int fd, uid_t uid, const struct text_list *fields);
