/* Has corecatch-tracer unwind a crash, and takes its answer into the record. */
#pragma once

#include "store/corefile/view.h"
#include "store/records.h"

/*
 * stacks is a raw core, open as view. writable is the same store, or NULL, and then nothing is downloaded. NULL on
 * success; else what went wrong.
 */
char *trace_crash(const struct store *store, struct store *writable, struct record *record,
                  const struct corefile *stacks, const struct core_view *view, const struct settings *settings);
