/* Replaces a stored raw core with a compressed one. */
#pragma once

#include "store/record.h"

/* The caller has marked the crash busy. -ENOSPC if there is no room above the floor. The raw core then stays. */
int compress_core(struct store *store, const json_t *record, uint64_t chunk_bytes);
