/* The way to journald, which may be the very process that crashed. */
#pragma once

#include "base/text.h"

/* Whether a journal listens, however slowly. */
bool journal_exists(void);
/* Sends "KEY=value" fields as one entry, without waiting. -EAGAIN when journald is not reading. */
int journal_send(const struct text_list *fields);
/* The same in a user's name, which puts the entry into that user's own journal. It takes CAP_SETUID. */
int journal_send_as(uid_t uid, const struct text_list *fields);
