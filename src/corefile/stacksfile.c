/* Stores a stacks core, through the chunk writer. */
#include "corefile/stacksfile.h"

#include "base/child.h"
#include "elfcore/environment.h"
#include "elfcore/selection.h"

int stacks_to_memory(const struct stacks *stacks, struct corefile *ret)
{
	AUTO_CLOSE int fd = child_buffer("");
	if (fd < 0)
		return fd;
	uint64_t size_bytes = 0;
	int r = stacks_write(stacks, sink_from_fd(&fd), &size_bytes);
	if (r < 0)
		return r;
	if (size_bytes == 0)
		return -ENODATA;
	return corefile_open(ret, fd, false);
}

int stacks_for_export(struct corefile *from, bool is_full_core, bool drops_arguments, struct corefile *ret)
{
	AUTO(core_view_close) struct core_view view = { 0 };
	int r = core_view_open(&view, from);
	if (r < 0)
		return r;
	if (!is_full_core && from->size_bytes < view.head.core_bytes)
		return -EBADMSG;

	AUTO(stacks_free) struct stacks stacks = { .head = &view.head, .notes = &view.notes, .memory = view.memory };
	if (is_full_core)
		stacks_select(&stacks);
	FOREACH_N(segment, view.head.segments, view.head.segment_count)
		if (!is_full_core)
			ranges_add(&stacks.ranges, segment_dumped(segment));
	stacks_drop_environment(&stacks, drops_arguments);

	AUTO(core_notes_free) struct core_notes redacted = { 0 };
	if (drops_arguments) {
		stacks_drop_returned_frames(&stacks);
		core_notes_redact(&redacted, &view.notes, &view.head);
		stacks.notes = &redacted;
	}
	return stacks_to_memory(&stacks, ret);
}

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
