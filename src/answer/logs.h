/* What the journal and a pod's log tell of a crash. The daemon reads them, after the hold. */
#pragma once

#include "config/settings.h"
#include "crash/record.h"

/* The end of what the process wrote, or NULL. */
char *logs_find_last_output(const struct record *record, const struct settings *settings);
