/*
 * Every program in src/confined starts by giving up all that it could do harm with, before it reads any input:
 *
 * - It becomes the user "corecatch", which owns no file, and has no capability.
 * - No other process may attach to it or open its /proc files, so one crash's reader cannot reach another's.
 * - A seccomp filter lists the system calls that it may make. A reader can open nothing at all, and works on the
 *   descriptors that it is handed.
 * - The courier uses the network, and so has to read the files of the resolver and of TLS. Landlock limits it to those.
 */
#pragma once

#include "base/base.h"
#include "boundary/calls.h"

/* Lowers a resource limit for good. */
int sandbox_limit(int resource, uint64_t value);
/* A caller who is not root keeps their own user. Even if that cannot be changed, the capabilities are gone. */
int sandbox_leave_root(void);
/* From now on only what a program needs for the network can be read, and nothing be written. */
int sandbox_limit_files(void);
