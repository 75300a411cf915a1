/* The chunk writer: between chunks come the size limit, the floor and the reservation. */
#include "store/writer.h"

#include "base/io.h"
#include "base/text.h"

/* A file that outgrows its claim leaves this much, so that the next crash can keep its stacks. */
#define SPARE_BYTES (2 * MIB)

int writer_open(struct writer *writer, struct store *store, int dir_fd, const char *name, struct writer_options options)
{
	*writer = (struct writer){ .store = store, .options = options, .dir_fd = dir_fd, .can_preallocate = true };
	writer->name = text_copy(name);
	writer->partial_name = text_format("%s.partial", name);
	writer->fd = store_create_file(store, dir_fd, writer->partial_name, options.reader);
	if (writer->fd < 0)
		return writer->fd;

	/* XFS reserves extra space behind writes that extend a file, so the size comes first. */
	writer->file_bytes = options.size_bytes;
	return file_resize(writer->fd, options.size_bytes);
}

static int admit(struct writer *writer, struct admission *admission)
{
	uint64_t bytes = 0, end = 0;
	FOREACH_N(range, admission->ranges, admission->count) {
		bytes += range_bytes(*range);
		end = MAX(end, range->end);
	}
	if (bytes > writer->options.max_bytes - writer->admitted_bytes) {
		writer->verdict = VERDICT_AT_MAX_SIZE;
		return -EFBIG;
	}

	bool wanted = admission->preallocate;
	admission->fd = writer->fd;
	admission->spare_bytes = SPARE_BYTES;
	admission->preallocate &= writer->can_preallocate;
	int r = space_admit(writer->store, admission);
	writer->verdict = r == 0 ? VERDICT_AT_FLOOR : VERDICT_WRITE;
	if (r <= 0)
		return r < 0 ? r : -ENOSPC;

	writer->can_preallocate &= !wanted || admission->preallocate;
	writer->admitted_bytes += bytes;
	if (end <= writer->file_bytes)
		return 0;
	writer->file_bytes = end;
	return admission->unreserved_bytes > 0 ? file_resize(writer->fd, end) : 0;
}

int writer_admit(struct writer *writer, const struct range *ranges, size_t count, bool preallocate,
                 uint64_t *ret_unsettled)
{
	struct admission admission = { .ranges = ranges, .count = count, .preallocate = preallocate };
	int r = admit(writer, &admission);
	*ret_unsettled = admission.unreserved_bytes;
	return r;
}

void writer_settle(struct writer *writer, uint64_t unsettled_bytes)
{
	space_settle(writer->store, unsettled_bytes);
}

static int next_chunk(struct writer *writer, uint64_t offset)
{
	const struct store *store = writer->store;
	writer_settle(writer, TAKE(writer->unsettled_bytes, 0));

	uint64_t bytes = MIN(writer->options.chunk_bytes, writer->options.max_bytes - writer->admitted_bytes);
	uint64_t claimed = sub_or_zero(store->claim_bytes, store->unseen_bytes);
	if (offset < writer->options.size_bytes)
		bytes = MIN(bytes, align_up(writer->options.size_bytes - offset, BLOCK_BYTES));
	if (claimed >= BLOCK_BYTES)
		bytes = MIN(bytes, claimed);
	bytes = MAX(BLOCK_BYTES, bytes / BLOCK_BYTES * BLOCK_BYTES);

	/* Of a file that has no claim, the rest may well be smaller than a chunk. */
	for (;; bytes = align_up(bytes / 4, BLOCK_BYTES)) {
		struct admission admission = { .ranges = &(struct range){ offset, offset + bytes },
			                       .count = 1,
			                       .preallocate = writer->options.dense };
		int r = admit(writer, &admission);
		if (r >= 0) {
			writer->credit_bytes = bytes;
			writer->unsettled_bytes = admission.unreserved_bytes;
		}
		if (writer->verdict != VERDICT_AT_FLOOR || claimed >= bytes || bytes <= 256 * KIB)
			return r;
	}
}

int64_t writer_prepare(struct writer *writer, uint64_t offset, uint64_t length)
{
	int r = writer->credit_bytes > 0 ? 0 : next_chunk(writer, offset);
	return r < 0 ? r : (int64_t)MIN(length, writer->credit_bytes);
}

void writer_advance(struct writer *writer, uint64_t length)
{
	writer->credit_bytes -= length;
}

int writer_write(void *context, const void *data, size_t length, uint64_t offset)
{
	struct writer *writer = context;
	const char *bytes = data;

	for (size_t done = 0; done < length;) {
		if (!writer->options.dense)
			done = block_run_end(bytes, done, length, offset, true);
		size_t end = writer->options.dense ? length : block_run_end(bytes, done, length, offset, false);

		while (done < end) {
			int64_t step = writer_prepare(writer, offset + done, end - done);
			int r = step < 0 ? (int)step : pwrite_all(writer->fd, bytes + done, step, offset + done);
			if (r < 0)
				return r;
			writer_advance(writer, step);
			done += step;
		}
	}
	return 0;
}

int writer_end(struct writer *writer, uint64_t size_bytes)
{
	int r = file_resize(writer->fd, size_bytes);
	space_release(writer->store);
	writer->credit_bytes = writer->unsettled_bytes = 0;
	return r;
}

int writer_sync(struct writer *writer)
{
	int r = file_sync(writer->fd);
	posix_fadvise(writer->fd, 0, 0, POSIX_FADV_DONTNEED);
	space_catch_up(writer->store);
	return r;
}

int writer_publish(struct writer *writer)
{
	if (renameat(writer->dir_fd, writer->partial_name, writer->dir_fd, writer->name) < 0)
		return last_error();
	free(TAKE(writer->partial_name, NULL));
	return 0;
}

void writer_close(struct writer *writer)
{
	if (writer->partial_name && writer->fd >= 0) {
		unlinkat(writer->dir_fd, writer->partial_name, 0);
		fd_close(&writer->fd);
		space_release(writer->store);
	}
	fd_close(&writer->fd);
	free(writer->name);
	free(writer->partial_name);
	*writer = WRITER_NONE;
}
