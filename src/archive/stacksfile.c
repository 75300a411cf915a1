/* Stores a stacks core, through the chunk writer. */
#include "archive/stacksfile.h"

#include "base/text.h"

int stacks_store(struct writer *writer, struct store *store, const json_t *record, struct stacks *stacks,
                 uint64_t max_bytes)
{
	stacks_select(stacks);
	uint64_t most_bytes = align_up(stacks_bytes(stacks), BLOCK_BYTES);

	AUTO_FREE char *name = text_format("%s.stacks", record_id(record));
	int r = writer_open(writer, store, store->crashes_fd, name,
	                    (struct writer_options){ record_reader(record), 16 * MIB, max_bytes, most_bytes });
	if (r >= 0 && (r = space_claim(store, most_bytes, &(struct space){ 0 })) == 0)
		r = -ENOSPC;
	int64_t size_bytes = r < 0 ? r : stacks_write(stacks, (struct sink){ writer_write, writer });
	return size_bytes < 0 ? (int)size_bytes : writer_end(writer, size_bytes);
}
