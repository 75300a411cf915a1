/*
 * The index: a copy of the records' summaries that is quick to read. The records stay the only truth. An entry counts
 * only while its record's file is unchanged, so an index that is old, damaged or deleted costs nothing but time.
 *
 * It is written anew when at least 256 records, and a twentieth of all, are missing from it. Only root may read the
 * store's own, and any other user keeps one in ~/.cache/corecatch. It is packed by the record's own table of fields,
 * so it has no schema to keep up. Most of the time that is left goes into checking each record's file, which a
 * database would need as well.
 */
#pragma once

#include "base/stream.h"
#include "store/records.h"

/* Whether it is an index that this program can read. fd may be negative. */
bool index_start_reading(int fd);

struct index_block {
	char *compressed;
	size_t compressed_bytes;
};

/* False at the end of the index. */
bool index_read_block(int fd, struct index_block *ret);
/* Visits the block's records whose files are unchanged, and frees the block. Threads may do so side by side. */
void index_unpack_block(const struct store *store, struct index_block *block, enum record_part part,
                        void (*visit)(struct record *record, void *context), void *context);

struct index_draft {
	const struct store *store;
	struct sink sink;
	uint64_t file_bytes;
	FILE *entries; /* of the block that is being filled */
	char *entry_bytes;
	size_t entry_length;
	int error; /* or an enum write_refusal */
};

void index_draft_open(struct index_draft *draft, const struct store *store, struct sink sink);
/* read_usec is a real time before the record was read. A record that has changed since then is left out. */
void index_draft_add(struct index_draft *draft, const struct record *record, uint64_t read_usec);
/* Writes the last block, and gives the first error. */
int index_draft_finish(struct index_draft *draft);
