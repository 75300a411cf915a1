/* The record of a redacted bundle. confined/elfcore/redact.h does the same for its core. */
#pragma once

#include "crash/record.h"

/* Leaves the names of things, and removes all that could be the process's data. */
void record_redact(struct record *record);
