/* The way to journald, which may be the very process that crashed. */
#pragma once

#include "base/text.h"

/* Whether a journal listens, however slowly. */
bool journal_exists(void);
/* Sends "KEY=value" fields as one entry, without waiting. -EAGAIN when journald is not reading. */
int journal_send(const struct text_list *fields);
