/* Stores a stacks core, through the chunk writer. */
#include "store/corefile/stacksfile.h"

#include "base/child.h"

/* Beside the core's own bytes it has a header for each range. */
#define MAX_OVERHEAD_BYTES (8 * MIB)
#define MAX_STACKS_BYTES (2 * GIB)

/* Gives the most that the reader will write. */
static int choose_stacks(const struct stacks_origin *origin, uint64_t *ret_bytes, uint64_t *ret_key)
{
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	struct request request = {
		.job = ASK_CHOOSE_STACKS,
		.numbers = { origin->kind },
		.file = origin->memory_fd,
		.bytes = { .bytes = origin->unreadable.items,
		           .length = origin->unreadable.count * sizeof(struct range) },
	};
	int r = reader_ask(origin->reader, &request, &reply);
	if (r < 0)
		return r;
	if (reply.header.numbers[0] > MIN(origin->core->summary.core_bytes + MAX_OVERHEAD_BYTES, MAX_STACKS_BYTES))
		return reader_reject(origin->reader);
	*ret_bytes = reply.header.numbers[0];
	*ret_key = reply.header.numbers[1];
	return 0;
}

/* The size is 0 if no memory at all could be read. */
static int write_stacks(struct reader *reader, struct sink sink, uint64_t max_bytes, uint64_t *ret_size_bytes)
{
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	struct request request = { .job = ASK_WRITE_STACKS, .sink = sink, .max_output_bytes = max_bytes };
	int r = reader_ask(reader, &request, &reply);
	if (r != 0)
		return r;
	if (reply.header.numbers[0] > max_bytes)
		return reader_reject(reader);
	*ret_size_bytes = reply.header.numbers[0];
	return 0;
}

int stacks_to_memory(const struct stacks_origin *origin, struct corefile *ret)
{
	AUTO_CLOSE int fd = child_buffer("");
	if (fd < 0)
		return fd;
	uint64_t max_bytes = 0, size_bytes = 0;
	int r = choose_stacks(origin, &max_bytes, &(uint64_t){ 0 });
	if (r >= 0)
		r = write_stacks(origin->reader, sink_from_fd(&fd), max_bytes, &size_bytes);
	if (r < 0)
		return r;
	if (size_bytes == 0)
		return -ENODATA;
	return corefile_open(ret, fd, false);
}

int stacks_of_file(const struct corefile *file, enum stacks_kind kind, struct corefile *ret)
{
	AUTO(core_view_close) struct core_view view = { 0 };
	int r = core_view_open(&view, file);
	if (r < 0)
		return r;
	return stacks_to_memory(&(struct stacks_origin){ .reader = view.reader, .core = &view.facts, .kind = kind },
	                        ret);
}

static int write_file(struct writer *writer, struct store *store, const struct record *record,
                      const struct stacks_origin *origin, uint64_t max_bytes, uint64_t *ret_size_bytes,
                      uint64_t *ret_key)
{
	uint64_t chosen_bytes = 0;
	int r = choose_stacks(origin, &chosen_bytes, ret_key);
	if (r < 0)
		return r;

	AUTO_FREE char *name = crash_file_name(record->id, FILE_STACKS);
	struct writer_options options = {
		.reader = record_reader(record),
		.chunk_bytes = DEFAULT_CHUNK_BYTES,
		.max_bytes = max_bytes,
		.size_bytes = align_up(chosen_bytes, BLOCK_BYTES),
	};
	r = writer_open(writer, store, store->crashes_fd, name, options);
	if (r == 0)
		r = space_claim(store, options.size_bytes, &(struct space){ 0 });
	if (r == 0)
		r = write_stacks(origin->reader, writer_sink(writer), chosen_bytes, ret_size_bytes);
	if (r == 0)
		r = writer_end(writer, *ret_size_bytes);
	return r;
}

struct stacks_result stacks_store(struct writer *writer, struct store *store, const struct record *record,
                                  const struct stacks_origin *origin, uint64_t max_bytes, enum durability durability)
{
	uint64_t size_bytes = 0, key = 0;
	int r = write_file(writer, store, record, origin, max_bytes, &size_bytes, &key);
	if (r == 0 && size_bytes > 0 && durability == SAVE_DURABLY)
		r = writer_sync(writer);
	if (r == 0 && size_bytes > 0)
		r = writer_publish(writer);
	if (r == 0 && size_bytes > 0)
		return (struct stacks_result){ .status = STACKS_KEPT, .stack_key = key };

	writer_close(writer);
	if (r == 0 || r == READER_FAILED)
		return (struct stacks_result){ .status = STACKS_UNREADABLE };
	if (r == WRITE_AT_FLOOR)
		return (struct stacks_result){ .status = STACKS_AT_FLOOR, .stack_key = key };
	if (r == WRITE_AT_MAX_SIZE)
		return (struct stacks_result){ .status = STACKS_AT_MAX_SIZE };
	return (struct stacks_result){ .status = STACKS_WRITE_FAILED, .error = r };
}
