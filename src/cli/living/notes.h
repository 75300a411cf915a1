/* The notes of a living process's core, as the kernel would write them. */
#pragma once

#include "cli/living/living.h"

/* The process's maps must be loaded. */
void living_write_notes(const struct living *living, FILE *out);

/* Both architectures whose processes can be read are little-endian. */
static inline void put_number(FILE *out, uint64_t value, size_t bytes)
{
	fwrite(&value, 1, bytes, out);
}
