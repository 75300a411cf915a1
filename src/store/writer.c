/* The chunk writer: between chunks come the size limit, the floor and the preallocation. */
#include "store/writer.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "store/corefile/seekable.h"
#include "store/names.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Preallocating less costs more than it saves. The claim covers such ranges until they are written. */
#define MIN_PREALLOCATE_BYTES (64 * KIB)
/* A shorter write would spend its time on waiting for the disk. */
#define MIN_DIRECT_BYTES (128 * KIB)
/* The page cache takes at least so much. A disk is slower once it is further behind than one hitch explains. */
#define CACHE_BYTES_PER_USEC 1000
#define HITCH_USEC (25 * MSEC)
#define MIN_UNCLAIMED_CHUNK_BYTES (256 * KIB)
#define EXTENTS_AT_ONCE 256
#define PIECE_BYTES (256 * KIB)
/* It takes about a thousand threads. Smaller stacks stay plain, so that a debugger opens them as they are. */
#define MIN_COMPRESSED_STACKS_BYTES (10 * MIB)

int writer_open(struct writer *writer, struct store *store, int dir_fd, const char *name, struct writer_options options)
{
	*writer = (struct writer){
		.store = store,
		.options = options,
		.dir_fd = dir_fd,
		.direct_fd = -1,
		.name = text_copy(name),
		.partial_name = partial_name(name),
		.file_bytes = options.size_bytes,
	};
	writer->fd = store_create_file(store, dir_fd, writer->partial_name, options.allowed_user);
	if (writer->fd < 0)
		return writer->fd;
	/* Elsewhere a direct write may cost as much as a buffered one. And the two must never share a block. */
	if (options.bypasses_cache && file_is_on_tuned_filesystem(writer->fd))
		writer->direct_fd = open_regular(dir_fd, writer->partial_name, O_WRONLY | O_DIRECT);

	/* XFS reserves extra space behind writes that extend a file, so the size comes first. */
	return file_resize(writer->fd, options.size_bytes);
}

static int admit(struct writer *writer, uint64_t bytes)
{
	assert(writer->admitted_bytes <= writer->options.max_bytes);
	if (bytes > writer->options.max_bytes - writer->admitted_bytes)
		return WRITE_AT_MAX_SIZE;

	int r = space_admit(writer->store, bytes);
	if (r == WRITE_AT_FLOOR && TAKE(writer->has_taken_overhead, false)) {
		r = file_sync(writer->fd);
		if (r == 0)
			r = space_admit(writer->store, bytes);
	}
	if (r != 0)
		return r;
	writer->admitted_bytes += bytes;
	writer->chunk_left_bytes = bytes;
	writer->unsettled_bytes = bytes;
	return 0;
}

static int admit_next_chunk(struct writer *writer)
{
	const struct store *store = writer->store;
	space_settle(writer->store, TAKE(writer->unsettled_bytes, 0));
	writer->extents_left = 0;

	uint64_t bytes = MIN(writer->options.chunk_bytes, writer->options.max_bytes - writer->admitted_bytes);
	uint64_t claimed = sub_or_zero(store->claim.amount, store->unseen_bytes);
	if (writer->written_bytes < writer->options.size_bytes)
		bytes = MIN(bytes, align_up(writer->options.size_bytes - writer->written_bytes, BLOCK_BYTES));
	if (claimed >= BLOCK_BYTES)
		bytes = MIN(bytes, claimed);
	bytes = MAX(BLOCK_BYTES, bytes / BLOCK_BYTES * BLOCK_BYTES);

	/* Of a file that has no claim, the rest may well be smaller than a chunk. So near the floor it asks for less.
	 */
	for (;;) {
		int r = admit(writer, bytes);
		if (r != WRITE_AT_FLOOR || claimed >= bytes || bytes <= MIN_UNCLAIMED_CHUNK_BYTES)
			return r;
		bytes = align_up(bytes / 4, BLOCK_BYTES);
	}
}

/*
 * Until it reaches the disk, each separate write takes XFS several blocks more than its size. That is many times the
 * data if only every other page is touched. Gives false if the room cannot cover that. The write then has to be
 * preallocated, which is slower, but takes no more than its size.
 */
static bool cover_extent(struct writer *writer)
{
	uint64_t bytes = EXTENTS_AT_ONCE * writer->store->extent_overhead_bytes;
	if (bytes == 0)
		return true;
	if (writer->extents_left == 0) {
		writer->extents_left = EXTENTS_AT_ONCE;
		writer->preallocates_extents = space_admit_overhead(writer->store, bytes) != 0;
		if (!writer->preallocates_extents) {
			writer->has_taken_overhead = true;
			writer->unsettled_bytes += bytes;
		}
	}
	writer->extents_left--;
	return !writer->preallocates_extents;
}

static int preallocate(struct writer *writer, struct range data)
{
	int r = file_preallocate(writer->fd, data.start, range_bytes(data));
	if (r < 0)
		return r;
	writer->preallocated = data;
	if (r > 0) {
		writer->unsettled_bytes = sub_or_zero(writer->unsettled_bytes, range_bytes(data));
		space_settle(writer->store, range_bytes(data));
	}
	return 0;
}

/* Makes the file ready for the start of a range, and cuts the range to what may now be written. */
static int prepare(struct writer *writer, struct range *range, uint64_t data_end)
{
	if (writer->chunk_left_bytes == 0) {
		int r = admit_next_chunk(writer);
		if (r != 0)
			return r;
	}
	range->end = MIN(range->end, range->start + writer->chunk_left_bytes);
	if (range_has(writer->preallocated, range->start)) {
		range->end = MIN(range->end, writer->preallocated.end);
		return 0;
	}

	if (writer->options.dense)
		data_end = UNLIMITED;
	struct range data = { .start = range->start, .end = MIN(data_end, range->start + writer->chunk_left_bytes) };
	if (range_bytes(data) >= MIN_PREALLOCATE_BYTES)
		return preallocate(writer, (struct range){ .start = data.start, .end = MAX(data.end, range->end) });
	if (range->start != writer->last_write_end && !cover_extent(writer))
		return preallocate(writer, *range);
	if (range->end <= writer->file_bytes)
		return 0;
	writer->file_bytes = range->start + writer->chunk_left_bytes;
	return file_resize(writer->fd, writer->file_bytes);
}

/* Dirty pages cannot be dropped, so a slow disk would let them fill a small cgroup. */
static int note_written(struct writer *writer, struct range range, bool is_cached)
{
	assert(range_bytes(range) <= writer->chunk_left_bytes);
	writer->chunk_left_bytes -= range_bytes(range);
	writer->written_bytes += range_bytes(range);
	writer->last_write_end = range.end;
	writer->file_bytes = MAX(writer->file_bytes, range.end);
	if (is_cached)
		writer->dirty_bytes += range_bytes(range);
	if (writer->dirty_bytes < writer->store->max_dirty_bytes)
		return 0;

	writer->dirty_bytes = 0;
	int r = file_sync(writer->fd);
	posix_fadvise(writer->fd, 0, 0, POSIX_FADV_DONTNEED);
	return r;
}

static int write_data(struct writer *writer, const char *data, size_t length, uint64_t offset)
{
	for (struct range step = { .end = offset }; step.end < offset + length;) {
		step = (struct range){ .start = step.end, .end = offset + length };
		int r = prepare(writer, &step, 0);
		if (r == 0)
			r = pwrite_all(writer->fd, data + (step.start - offset), range_bytes(step), step.start);
		if (r == 0)
			r = note_written(writer, step, true);
		if (r != 0)
			return r;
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

/* For a filesystem that cannot splice. */
static ssize_t copy_from_pipe(int pipe_fd, int fd, struct range range)
{
	char buffer[64 * KIB];
	ssize_t n = TEMP_FAILURE_RETRY(read(pipe_fd, buffer, MIN(sizeof(buffer), range_bytes(range))));
	if (n < 0)
		return last_error();
	int r = pwrite_all(fd, buffer, n, range.start);
	if (r < 0)
		return r;
	return n;
}

static ssize_t splice_directly(struct writer *writer, int pipe_fd, struct range range)
{
	uint64_t start_usec = clock_monotonic();
	ssize_t n = splice(pipe_fd, NULL, writer->direct_fd, &(loff_t){ range.start }, range_bytes(range), 0);
	writer->direct_usec += clock_monotonic() - start_usec;
	bool disk_is_slow = writer->direct_usec > writer->written_bytes / CACHE_BYTES_PER_USEC + HITCH_USEC;
	if (disk_is_slow && writer->options.is_in_a_hurry)
		fd_close(&writer->direct_fd);
	return n;
}

/* A splice that fails leaves its bytes in the pipe, so the next way can be tried. */
static ssize_t move_from_pipe(struct writer *writer, int pipe_fd, struct range range, bool *ret_is_cached)
{
	/* With O_DIRECT the pipe's pages go to the disk as they are, with no copy at all. They have to be whole. */
	bool is_aligned = range.start % BLOCK_BYTES == 0 && range.end % BLOCK_BYTES == 0;
	*ret_is_cached = false;
	if (writer->direct_fd >= 0 && is_aligned && range_bytes(range) >= MIN_DIRECT_BYTES) {
		ssize_t n = splice_directly(writer, pipe_fd, range);
		if (n >= 0)
			return n;
	}

	*ret_is_cached = true;
	if (!writer->splice_is_refused) {
		ssize_t n = TEMP_FAILURE_RETRY(
			splice(pipe_fd, NULL, writer->fd, &(loff_t){ range.start }, range_bytes(range), 0));
		if (n >= 0)
			return n;
		if (errno != EINVAL && errno != ENOSYS)
			return last_error();
		writer->splice_is_refused = true;
	}
	return copy_from_pipe(pipe_fd, writer->fd, range);
}

int writer_splice(struct writer *writer, int pipe_fd, struct range *range, uint64_t data_end)
{
	while (range_bytes(*range) > 0) {
		struct range step = *range;
		int r = prepare(writer, &step, MAX(data_end, range->end));
		if (r != 0)
			return r;

		bool is_cached;
		ssize_t n = move_from_pipe(writer, pipe_fd, step, &is_cached);
		if (n < 0)
			return n;
		if (n == 0)
			return -EIO;
		step.end = step.start + n;
		r = note_written(writer, step, is_cached);
		/* After a sync has failed, nothing tells which pages were lost. */
		if (r < 0) {
			range->start = 0;
			return r;
		}
		range->start = step.end;
	}
	return 0;
}

static int copy_file(int fd, uint64_t size_bytes, struct sink sink)
{
	AUTO_FREE char *buffer = must(malloc(PIECE_BYTES));
	int r = 0;
	for (uint64_t offset = 0; r == 0 && offset < size_bytes; offset += PIECE_BYTES) {
		size_t length = MIN(PIECE_BYTES, size_bytes - offset);
		r = pread_exact(fd, buffer, length, offset);
		if (r == 0)
			r = sink_write(sink, buffer, length, offset);
	}
	return r;
}

static int write_compressed(struct writer *writer, int fd, uint64_t size_bytes)
{
	AUTO(compressor_close) struct compressor compressor;
	compressor_open(&compressor, writer_sink(writer), ZSTD_CLEVEL_DEFAULT, 1);
	int r = copy_file(fd, size_bytes, compressor_sink(&compressor));
	if (r == 0)
		r = compressor_finish(&compressor, size_bytes);
	if (r != 0)
		return r;
	return writer_end(writer, compressor.compressed_bytes);
}

int crash_write_stacks(struct writer *writer, struct store *store, const struct record *record, int fd,
                       uint64_t max_bytes, bool may_compress)
{
	struct stat original;
	if (fstat(fd, &original) < 0)
		return last_error();
	bool compresses = may_compress && (uint64_t)original.st_size >= MIN_COMPRESSED_STACKS_BYTES;
	AUTO_FREE char *name = crash_file_name(record->id, compresses ? FILE_COMPRESSED_STACKS : FILE_STACKS);
	struct writer_options options = { .allowed_user = record_allowed_user(record),
		                          .chunk_bytes = DEFAULT_CHUNK_BYTES,
		                          .max_bytes = max_bytes,
		                          .size_bytes = compresses ? 0 : original.st_size,
		                          .dense = compresses };
	int r = writer_open(writer, store, store->crashes_fd, name, options);
	if (r == 0 && compresses)
		return write_compressed(writer, fd, original.st_size);
	if (r == 0)
		r = space_claim(store, original.st_blocks * 512, &(struct space){ 0 });
	if (r == 0)
		r = copy_file(fd, options.size_bytes, writer_sink(writer));
	if (r != 0)
		return r;
	return writer_end(writer, options.size_bytes);
}

void crash_keep_error_report(struct store *store, struct record *record, const char *text)
{
	AUTO_FREE char *name = crash_file_name(record->id, FILE_ERROR_REPORT);
	AUTO(writer_close) struct writer writer = WRITER_NONE;
	struct writer_options options = { .allowed_user = record_allowed_user(record),
		                          .chunk_bytes = MIB,
		                          .max_bytes = UNLIMITED,
		                          .size_bytes = strlen(text),
		                          .dense = true };
	if (writer_open(&writer, store, store->crashes_fd, name, options) == 0 &&
	    writer_write(&writer, text, options.size_bytes, 0) == 0 && writer_end(&writer, options.size_bytes) == 0 &&
	    writer_sync(&writer) == 0 && writer_publish(&writer) == 0)
		record->hs_err = TAKE(name, NULL);
}

int writer_end(struct writer *writer, uint64_t size_bytes)
{
	int r = file_resize(writer->fd, size_bytes);
	space_release(writer->store);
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
	fd_close(&writer->direct_fd);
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
