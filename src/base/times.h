/* Points in time, as people write them on a command line. */
#pragma once

#include "base/base.h"

/* Takes the forms of base/clock.h, and those of journalctl: a date, a time, "yesterday", "-1h", "2 days ago". */
int time_parse(const char *text, uint64_t now_usec, uint64_t *ret_usec);
