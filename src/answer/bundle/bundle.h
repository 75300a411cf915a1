/*
 * A bundle is a .tar.zst with one folder, which holds all that gdb needs on another machine. layout.h says what lies
 * where in that folder, for "debug" as well. The record comes first, so that "info" need not read the rest. unpack.h
 * reads bundles, and trusts nothing in them.
 */
#pragma once

#include "answer/bundle/layout.h"
#include "crash/record.h"

/* error_report is the text of a JVM's hs_err file, or NULL. */
int bundle_write(int fd, const struct record *record, const char *error_report, const struct corefile *core,
                 const struct layout *layout, struct progress progress);

/* The record of a redacted bundle. confined/elfcore/redact.h does the same for its core. */
/* Leaves the names of things, and removes all that could be the process's data. */
void record_redact(struct record *record);
