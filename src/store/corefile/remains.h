/* What is left of a capture whose handler has died. */
#pragma once

#include "store/records.h"

/* Gives the record an outcome, and the files that can be trusted. It saves and removes nothing. */
void take_remains(const struct store *store, struct record *record);
