/*
 * An older record gives its user access by "dumpable" alone, which does not prove that the user could read the process.
 * The process has gone, but its core tells as whom it was started. If that was anybody else, the access is taken back.
 */
#pragma once

#include "store/records.h"

bool old_access_is_unchecked(const struct record *record);
/* The caller has marked the crash busy, or a compression could give its new file to the user again. */
int old_access_check(const struct store *store, struct record *record);
