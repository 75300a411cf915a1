/* Opens the core or the stacks that a record names. */
#pragma once

#include "store/corefile/corefile.h"
#include "store/records.h"

/* A complete core that has lost its end gives -EBADMSG. */
int corefile_open_core(struct corefile *file, const struct store *store, const struct record *record);
int corefile_open_stacks(struct corefile *file, const struct store *store, const struct record *record);
