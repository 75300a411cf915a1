/* A record's summary as plain bytes, for the index and from a packer. They are read ten times as fast as JSON, by this
 * build alone. */
#pragma once

#include "crash/json.h"

/* Differs between builds whose bytes differ. */
uint64_t packed_layout(void);
void record_pack(const struct record *record, FILE *out);
/* part is RECORD_BRIEF or RECORD_SUMMARY. NULL if the bytes end too soon. */
struct record *record_unpack(const char *bytes, size_t length, enum record_part part);
