/* Replaces a stored raw core with a compressed one. */
#pragma once

#include "store/records.h"

/* The caller has marked the crash busy. Gives 0, WRITE_AT_FLOOR or -errno. Unless it gives 0, the raw core stays. */
int compress_core(struct store *store, const struct record *record, uint64_t chunk_bytes, bool when_idle);
