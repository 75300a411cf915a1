/*
 * Before its versions 0.189 and 0.191, libdw reads neither sections that are compressed with zstd nor .dwp files. So it
 * is given a copy in memory, in a form that it knows. Only files of 64 bits are copied so.
 */
#pragma once

#include <libelf.h>

#include "base/base.h"

/* Each gives a descriptor, or -1. */

/* A debug file with the same sections, or -1 if none of them is compressed with zstd. */
int repack_without_zstd(Elf *elf);
/* The same, or else the descriptor that it is given. */
int repack_if_compressed(int fd);
/*
 * The same, for a binary's debug file. libdw lines the two up by their first segments, which patchelf changes in the
 * binary alone. If the code has stayed where it was, the copy gets the binary's segments.
 */
int repack_for_binary(int fd, Elf *binary);
/* The .dwo file that has gone into this .dwp file under the ID. */
int repack_split_unit(Elf *package, uint64_t id);
