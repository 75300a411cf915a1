/* A container may have debug files of its own, in its /usr/lib/debug. They go with it, so they are opened in the hold.
 */
#pragma once

#include "boundary/reader.h"
#include "process/as_user.h"
#include "process/modules.h"

/* Gives those that may belong to the modules, each as a module without memory. Which really do is checked later. */
void debug_files_open(struct modules *ret, const struct process *process, const struct modules *modules,
                      struct file_rights rights, struct reader *reader);
