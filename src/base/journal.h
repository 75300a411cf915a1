/* The way to journald, which may be the very process that crashed. */
#pragma once

#include "base/base.h"

/* Whether a journal listens, however slowly. */
bool journal_exists(void);
/* Sends "KEY=value" fields as one entry. -EAGAIN when journald is not reading. */
int journal_send(char *const *fields, size_t count);
