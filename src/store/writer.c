/* The chunk writer: between chunks come the size limit, the floor and the preallocation. */
#include "store/writer.h"

#include "base/clock.h"
#include "base/io.h"

/* Preallocating less costs more than it saves. The claim covers such ranges until they are written. */
#define MIN_PREALLOCATE_BYTES (64 * KIB)
#define PREALLOCATE_ALL 0
#define PREALLOCATE_NONE UNLIMITED
#define MIN_UNCLAIMED_CHUNK_BYTES (256 * KIB)
#define EXTENTS_AT_ONCE 256

/* Buffers for O_DIRECT take 4 MiB for each thread. Four captures keep any disk busy, and a storm stays small. */
static bool take_disk_buffers(struct writer *writer)
{
	static const char *const places[] = { "1", "2", "3", "4" };

	FOREACH(place, places)
		if (lock_take(&writer->disk_buffers, writer->store, LOCK_DISK_BUFFERS, *place, 0) >= 0)
			return true;
	return false;
}

int writer_open(struct writer *writer, struct store *store, int dir_fd, const char *name, struct writer_options options)
{
	*writer = (struct writer){
		.store = store,
		.options = options,
		.dir_fd = dir_fd,
		.name = text_copy(name),
		.partial_name = partial_name(name),
		.mode = WRITE_MODE_NONE,
		.file_bytes = options.size_bytes,
	};
	writer->fd = store_create_file(store, dir_fd, writer->partial_name, options.reader);
	if (writer->fd < 0)
		return writer->fd;
	write_mode_open(&writer->mode, writer->fd, options.urgent_bytes, clock_monotonic());
	if (writer->mode.direct_fd >= 0 && !take_disk_buffers(writer))
		write_mode_close(&writer->mode);

	/* XFS reserves extra space behind writes that extend a file, so the size comes first. */
	return file_resize(writer->fd, options.size_bytes);
}

static int admit(struct writer *writer, struct admission admission, uint64_t *ret_unsettled_bytes)
{
	assert(writer->admitted_bytes <= writer->options.max_bytes);
	uint64_t bytes = 0, end = 0;
	FOREACH_N(range, admission.ranges, admission.count) {
		bytes += range_bytes(*range);
		end = MAX(end, range->end);
	}
	if (bytes > writer->options.max_bytes - writer->admitted_bytes)
		return WRITE_AT_MAX_SIZE;

	admission.fd = writer->fd;
	int r = space_admit(writer->store, &admission, ret_unsettled_bytes);
	if (r == WRITE_AT_FLOOR && TAKE(writer->has_taken_overhead, false)) {
		r = file_sync(writer->fd);
		if (r == 0)
			r = space_admit(writer->store, &admission, ret_unsettled_bytes);
	}
	if (r != 0)
		return r;

	writer->admitted_bytes += bytes;
	if (end <= writer->file_bytes)
		return 0;
	writer->file_bytes = end;
	if (*ret_unsettled_bytes == 0)
		return 0; /* the preallocation has made the file longer */
	return file_resize(writer->fd, end);
}

/*
 * Until it reaches the disk, each separate write takes XFS several blocks more than its size. That is many times the
 * data if only every other page is touched. Gives false if the room cannot cover it for so many extents. They then have
 * to be preallocated, which is slower, but takes no more than their size.
 */
static bool cover_extents(struct writer *writer, size_t count, uint64_t *unsettled_bytes)
{
	uint64_t bytes = count * writer->store->extent_overhead_bytes;
	if (bytes == 0)
		return true;
	if (space_admit_overhead(writer->store, bytes) != 0)
		return false;
	writer->has_taken_overhead = true;
	*unsettled_bytes += bytes;
	return true;
}

int writer_admit(struct writer *writer, const struct range *ranges, size_t count, uint64_t *ret_unsettled_bytes)
{
	struct admission admission = { .ranges = ranges,
		                       .count = count,
		                       .min_preallocate_bytes = MIN_PREALLOCATE_BYTES };
	uint64_t overhead_bytes = 0;
	if (!cover_extents(writer, count, &overhead_bytes))
		admission.min_preallocate_bytes = PREALLOCATE_ALL;
	else if (write_mode_is_direct(&writer->mode))
		admission.min_preallocate_bytes =
			PREALLOCATE_NONE; /* fallocate() would wait for the writes under way */

	*ret_unsettled_bytes = 0;
	int r = admit(writer, admission, ret_unsettled_bytes);
	*ret_unsettled_bytes += overhead_bytes;
	return r;
}

void writer_settle(struct writer *writer, uint64_t unsettled_bytes)
{
	space_settle(writer->store, unsettled_bytes);
}

static int admit_next_chunk(struct writer *writer, uint64_t offset)
{
	const struct store *store = writer->store;
	writer_settle(writer, TAKE(writer->unsettled_bytes, 0));
	writer->extents_left = 0;

	uint64_t bytes = MIN(writer->options.chunk_bytes, writer->options.max_bytes - writer->admitted_bytes);
	uint64_t claimed = sub_or_zero(store->claim_bytes, store->unseen_bytes);
	if (offset < writer->options.size_bytes)
		bytes = MIN(bytes, align_up(writer->options.size_bytes - offset, BLOCK_BYTES));
	if (claimed >= BLOCK_BYTES)
		bytes = MIN(bytes, claimed);
	bytes = MAX(BLOCK_BYTES, bytes / BLOCK_BYTES * BLOCK_BYTES);

	/*
	 * Of a file that has no claim, the rest may well be smaller than a chunk. So near the floor it asks for
	 * less.
	 */
	for (;;) {
		struct range chunk = { .start = offset, .end = offset + bytes };
		struct admission admission = { .ranges = &chunk,
			                       .count = 1,
			                       .min_preallocate_bytes = PREALLOCATE_NONE };
		if (writer->options.dense)
			admission.min_preallocate_bytes = MIN_PREALLOCATE_BYTES;

		int r = admit(writer, admission, &writer->unsettled_bytes);
		if (r == 0)
			writer->chunk_left_bytes = bytes;
		if (r != WRITE_AT_FLOOR || claimed >= bytes || bytes <= MIN_UNCLAIMED_CHUNK_BYTES)
			return r;
		bytes = align_up(bytes / 4, BLOCK_BYTES);
	}
}

int writer_prepare(struct writer *writer, uint64_t offset, uint64_t length, uint64_t *ret_length)
{
	if (writer->chunk_left_bytes == 0) {
		int r = admit_next_chunk(writer, offset);
		if (r != 0)
			return r;
	}
	*ret_length = MIN(length, writer->chunk_left_bytes);
	return 0;
}

int writer_choose_fd(const struct writer *writer, uint64_t offset, uint64_t length)
{
	if (write_mode_is_direct(&writer->mode) && offset % BLOCK_BYTES == 0 && length % BLOCK_BYTES == 0)
		return writer->mode.direct_fd;
	return writer->fd;
}

void writer_advance(struct writer *writer, uint64_t length)
{
	assert(length <= writer->chunk_left_bytes);
	writer->chunk_left_bytes -= length;
	writer->written_bytes += length;
	write_mode_note(&writer->mode, length, clock_monotonic());
}

/* For a write of a file with holes. */
static int prepare_extent(struct writer *writer, uint64_t offset, uint64_t length)
{
	if (offset == TAKE(writer->last_write_end, offset + length))
		return 0;

	if (writer->extents_left == 0) {
		writer->preallocates_extents = !cover_extents(writer, EXTENTS_AT_ONCE, &writer->unsettled_bytes);
		writer->extents_left = EXTENTS_AT_ONCE;
	}
	writer->extents_left--;
	if (!writer->preallocates_extents)
		return 0;
	return MIN(file_preallocate(writer->fd, offset, length), 0);
}

static int write_data(struct writer *writer, const char *data, size_t length, uint64_t offset)
{
	for (uint64_t done = 0, step = 0; done < length; done += step) {
		int r = writer_prepare(writer, offset + done, length - done, &step);
		if (r == 0 && !writer->options.dense)
			r = prepare_extent(writer, offset + done, step);
		if (r == 0)
			r = pwrite_all(writer->fd, data + done, step, offset + done);
		if (r != 0)
			return r;
		writer_advance(writer, step);
	}
	return 0;
}

int writer_write(struct writer *writer, const void *data, size_t length, uint64_t offset)
{
	if (writer->options.dense)
		return write_data(writer, data, length, offset);

	for (size_t end = 0; end < length;) {
		size_t start = block_run_end(data, end, length, offset, true);
		end = block_run_end(data, start, length, offset, false);
		int r = write_data(writer, (const char *)data + start, end - start, offset + start);
		if (r != 0)
			return r;
	}
	return 0;
}

static int write_to_writer(void *writer, const void *data, size_t length, uint64_t offset)
{
	return writer_write(writer, data, length, offset);
}

struct sink writer_sink(struct writer *writer)
{
	return (struct sink){ .write = write_to_writer, .context = writer };
}

int writer_end(struct writer *writer, uint64_t size_bytes)
{
	int r = file_resize(writer->fd, size_bytes);
	space_release(writer->store);
	lock_release(&writer->disk_buffers);
	writer->chunk_left_bytes = 0;
	writer->unsettled_bytes = 0;
	return r;
}

int writer_sync(struct writer *writer)
{
	int r = file_sync(writer->fd);
	posix_fadvise(writer->fd, 0, 0, POSIX_FADV_DONTNEED);
	space_note_sync(writer->store);
	return r;
}

int writer_publish(struct writer *writer)
{
	assert(writer->partial_name);
	/* A machine that does not share our locks may have begun the same file anew. */
	struct stat ours, named;
	if (fstat(writer->fd, &ours) < 0 ||
	    fstatat(writer->dir_fd, writer->partial_name, &named, AT_SYMLINK_NOFOLLOW) < 0)
		return last_error();
	if (ours.st_ino != named.st_ino)
		return -ESTALE;
	if (renameat(writer->dir_fd, writer->partial_name, writer->dir_fd, writer->name) < 0)
		return last_error();
	free(TAKE(writer->partial_name, NULL));
	return 0;
}

void writer_close(struct writer *writer)
{
	write_mode_close(&writer->mode);
	lock_release(&writer->disk_buffers);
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
