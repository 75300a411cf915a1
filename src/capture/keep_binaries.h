/* Keeps the executable and the libraries of a crashed process, once it has been let go. */
#pragma once

#include "capture/facts.h"
#include "store/writer.h"

/* Adds them to the record. dump is the crash's stacks core or its core, and tells which of too many come first. */
void keep_binaries(struct store *store, struct record *record, const struct facts *facts, const struct writer *dump);
