/* The executables and libraries that crashes ran, each stored once. */
#pragma once

#include "base/range.h"
#include "store/record.h"

#define BINARY_MAX_BYTES (8 * GIB)

/*
 * Adds an entry to the record's "binaries", and keeps the file behind fd, which may be a -errno. The
 * caller shares LOCK_BINARIES until the record is saved.
 */
int binaries_keep(struct store *store, json_t *record, int fd, const char *path, struct range memory);
/* Opens the kept file of an entry. */
int binary_open(const struct store *store, const json_t *entry);
struct range binary_memory(const json_t *entry);
