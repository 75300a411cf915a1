/*
 * The storer keeps UID 0, since the store's files are root's. But it gives up for good all else that root can do:
 *
 * - The store becomes its root folder. Where it may not chroot, as under an ordinary user, Landlock keeps it there.
 * - It has no capability, and none in its bounding set. Only in a store whose top folder is another user's does it keep
 *   CAP_DAC_OVERRIDE.
 * - A seccomp filter lists its calls. It can start no program, open no socket and signal no process.
 */
#pragma once

#include "store/store.h"

void close_all_fds_but(const int *kept_fds, size_t count);
/* It has logged whatever could not be given up. */
void confine_to_store(const struct store *store);
