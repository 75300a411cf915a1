/* Stores a stacks core, through the chunk writer. */
#include "archive/stacksfile.h"

static int write_file(struct writer *writer, struct store *store, const struct record *record,
                      const struct stacks *stacks, uint64_t max_bytes, uint64_t *ret_size_bytes)
{
	AUTO_FREE char *name = crash_file_name(record->id, FILE_STACKS);
	struct writer_options options = {
		.reader = record_reader(record),
		.chunk_bytes = DEFAULT_CHUNK_BYTES,
		.max_bytes = max_bytes,
		.size_bytes = align_up(stacks_bytes(stacks), BLOCK_BYTES),
	};
	int r = writer_open(writer, store, store->crashes_fd, name, options);
	if (r == 0)
		r = space_claim(store, options.size_bytes, &(struct space){ 0 });
	if (r == 0)
		r = stacks_write(stacks, writer_sink(writer), ret_size_bytes);
	if (r == 0)
		r = writer_end(writer, *ret_size_bytes);
	return r;
}

struct stacks_result stacks_store(struct writer *writer, struct store *store, const struct record *record,
                                  struct stacks *stacks, uint64_t max_bytes, enum durability durability)
{
	stacks_select(stacks);
	uint64_t size_bytes = 0;
	int r = write_file(writer, store, record, stacks, max_bytes, &size_bytes);
	if (r == 0 && size_bytes > 0 && durability == SAVE_DURABLY)
		r = writer_sync(writer);
	if (r == 0 && size_bytes > 0)
		r = writer_publish(writer);
	if (r == 0 && size_bytes > 0)
		return (struct stacks_result){ .status = STACKS_KEPT };

	writer_close(writer);
	if (r == 0)
		return (struct stacks_result){ .status = STACKS_UNREADABLE };
	if (r == WRITE_AT_FLOOR)
		return (struct stacks_result){ .status = STACKS_AT_FLOOR };
	if (r == WRITE_AT_MAX_SIZE)
		return (struct stacks_result){ .status = STACKS_AT_MAX_SIZE };
	return (struct stacks_result){ .status = STACKS_WRITE_FAILED, .error = r };
}
