/* A bundle: a .tar.zst with one folder, which holds all that gdb needs on another machine. */
#pragma once

#include "bundle/layout.h"
#include "corefile/extract.h"

/* error_report is the text of a JVM's hs_err file, or NULL. */
int bundle_write(int fd, const struct record *record, const char *error_report, const struct corefile *core,
                 const struct layout *layout, struct progress progress);
