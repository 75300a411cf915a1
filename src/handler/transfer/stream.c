/* The methods that read the whole core from the intake. */
#include "handler/transfer/stream.h"

/* From the write-pattern benchmark. */
#define COPY_BYTES (256 * KIB)

/* Reads until it has whole blocks, so that each block of zeros is seen as one. Gives the last read's result. */
static ssize_t read_blocks(struct intake *intake, uint8_t *buffer, struct range range, size_t *ret_length)
{
	size_t wanted = MIN(COPY_BYTES - range.start % BLOCK_BYTES, range_bytes(range)), length = 0;
	ssize_t n = 0;
	while (length < wanted) {
		n = intake_read(intake, buffer + length, wanted - length, range.start + length);
		length += MAX(n, 0);
		if (n <= 0 || (range.start + length) % BLOCK_BYTES == 0)
			break;
	}
	*ret_length = length;
	return n;
}

struct transfer_result stream_copy(struct intake *intake, uint64_t offset, struct sink sink,
                                   struct stacks_from_stream *stacks)
{
	AUTO_FREE uint8_t *buffer = must(aligned_alloc(BLOCK_BYTES, COPY_BYTES));
	struct range left = { .start = offset, .end = offset };

	for (;;) {
		if (range_bytes(left) == 0) {
			struct range next = intake_next_data(intake, left.start);
			left = (struct range){ .start = MAX(left.start, next.start), .end = next.end };
		}

		size_t length;
		ssize_t n = read_blocks(intake, buffer, left, &length);
		if (stacks)
			stacks_from_stream_add(stacks, buffer, length, left.start);
		int r = sink_write(sink, buffer, length, left.start);
		if (r != 0)
			return stopped_by_write(r, left.start);
		left.start += length;
		if (n <= 0)
			return stopped_by_read(intake, n, left.start);
	}
}

void stream_collect_stacks(struct intake *intake, struct stacks_from_stream *stacks)
{
	AUTO_FREE uint8_t *buffer = must(malloc(COPY_BYTES));
	intake_enlarge_buffer(intake);
	while (!stacks_from_stream_has_all(stacks)) {
		ssize_t n = intake_read(intake, buffer, COPY_BYTES, stacks->seen_bytes);
		if (n <= 0)
			return;
		stacks_from_stream_add(stacks, buffer, n, stacks->seen_bytes);
	}
}

/* With O_DIRECT the pipe's pages go to the disk as they are, with no copy at all. */
static ssize_t splice_to_file(struct intake *intake, struct writer *file, uint64_t offset, size_t length)
{
	int fd = writer_choose_fd(file, offset, length);
	ssize_t n = intake_splice(intake, fd, offset, length);
	if (n >= 0 || fd == file->fd)
		return n;
	file->mode.direct_has_failed = true;
	return intake_splice(intake, file->fd, offset, length);
}

struct transfer_result stream_splice(struct intake *intake, struct writer *file)
{
	uint64_t offset = intake->start_bytes;
	int r = writer_write(file, intake->start, offset, 0);
	if (r != 0)
		return stopped_by_write(r, 0);

	while (offset < file->options.size_bytes) {
		uint64_t length = 0;
		r = writer_prepare(file, offset, file->options.size_bytes - offset, &length);
		if (r != 0)
			return stopped_by_write(r, offset);

		ssize_t n = intake_prepare_splice(intake, offset, length);
		if (n < 0)
			return stopped(STOP_SPLICE_REFUSED, n, offset);
		if (n > 0)
			n = splice_to_file(intake, file, offset, n);
		if (n == 0)
			return stopped_by_read(intake, 0, offset);
		if (n == -EINVAL || n == -ENOSYS)
			return stopped(STOP_SPLICE_REFUSED, n, offset);
		if (n < 0)
			return stopped_by_write(n, offset);

		intake_note_progress(intake);
		writer_advance(file, n);
		offset += n;
	}

	/* Past the size in the headers there is most likely only the end, which is worth no preallocation. */
	return stream_copy(intake, offset, writer_sink(file), NULL);
}
