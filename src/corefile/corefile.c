/* A stored core, raw or compressed, behind one interface. */
#include "corefile/corefile.h"

#include <stdatomic.h>

#include "base/io.h"
#include "base/thread.h"

#define PIECE_BYTES (256 * KIB)

int corefile_open(struct corefile *ret, int fd, bool compressed)
{
	AUTO(corefile_close) struct corefile file = { .fd = fcntl(fd, F_DUPFD_CLOEXEC, 3), .compressed = compressed };
	struct stat st;
	if (file.fd < 0 || fstat(file.fd, &st) < 0)
		return last_error();

	file.size_bytes = st.st_size;
	if (compressed) {
		int r = seek_table_read(&file.table, source_from_fd(&file.fd), st.st_size);
		if (r < 0)
			return r;
		file.size_bytes = 0;
		if (file.table.count > 0)
			file.size_bytes = file.table.frames[file.table.count - 1].plain.end;
	}
	*ret = TAKE(file, COREFILE_NONE);
	return 0;
}

static int open_stored(struct corefile *file, const struct store *store, const char *id, enum crash_file kind)
{
	AUTO_FREE char *name = crash_file_name(id, kind);
	AUTO_CLOSE int fd = open_regular(store->crashes_fd, name, O_RDONLY);
	if (fd < 0)
		return fd;
	return corefile_open(file, fd, kind == FILE_COMPRESSED_CORE);
}

int corefile_open_core(struct corefile *file, const struct store *store, const struct record *record)
{
	if (!crash_core(record))
		return -ENOENT;

	/* The daemon may have compressed it since the record was read. */
	int r = -ENOENT;
	if (!crash_core_is_compressed(record))
		r = open_stored(file, store, record->id, FILE_CORE);
	if (r == -ENOENT)
		r = open_stored(file, store, record->id, FILE_COMPRESSED_CORE);

	if (r >= 0 && record->outcome == OUTCOME_COMPLETE && file->size_bytes < known_or(record->core_bytes, 0))
		return -EBADMSG;
	return r;
}

int corefile_open_stacks(struct corefile *file, const struct store *store, const struct record *record)
{
	if (!crash_stacks(record))
		return -ENOENT;
	return open_stored(file, store, record->id, FILE_STACKS);
}

void corefile_close(struct corefile *file)
{
	fd_close(&file->fd);
	seek_table_free(&file->table);
	decompressor_free(&file->decompressor);
}

const char *corefile_strerror(int error)
{
	if (error == -EBADMSG || error == -ENODATA)
		return "the file is damaged or cut short";
	if (error == -E2BIG)
		return "its headers and notes are past the limit";
	if (error == -ENOEXEC)
		return "it is no ELF core";
	return strerror(-error);
}

static int corefile_read(void *context, void *buffer, size_t length, uint64_t offset)
{
	struct corefile *file = context;
	if (!file->compressed)
		return pread_exact(file->fd, buffer, length, offset);

	for (uint8_t *out = buffer; length > 0;) {
		size_t index = range_search(file->table.frames, file->table.count, sizeof(struct frame), offset);
		if (index == file->table.count)
			return -ENODATA;
		const struct frame *frame = &file->table.frames[index];
		int r = decompressor_load(&file->decompressor, source_from_fd(&file->fd), frame);
		if (r < 0)
			return r;

		size_t step = MIN(length, frame->plain.end - offset);
		if (file->decompressor.zeros)
			memset(out, 0, step);
		else
			memcpy(out, file->decompressor.plain + (offset - frame->plain.start), step);
		out += step;
		offset += step;
		length -= step;
	}
	return 0;
}

struct source corefile_source(struct corefile *file)
{
	return (struct source){ .read = corefile_read, .context = file };
}

struct decompression {
	const struct corefile *file;
	struct sink sink;
	bool in_order;
	pthread_mutex_t mutex;
	pthread_cond_t turn_ended;
	size_t turn; /* the frame that the sink gets next */
	atomic_size_t next;
	atomic_int error;
};

static void await_turn(struct decompression *job, size_t index)
{
	pthread_mutex_lock(&job->mutex);
	while (job->in_order && job->turn != index)
		pthread_cond_wait(&job->turn_ended, &job->mutex);
	pthread_mutex_unlock(&job->mutex);
}

static void end_turn(struct decompression *job, int result)
{
	pthread_mutex_lock(&job->mutex);
	if (job->error == 0)
		job->error = result;
	job->turn++;
	pthread_cond_broadcast(&job->turn_ended);
	pthread_mutex_unlock(&job->mutex);
}

static void *decompress_frames(void *argument)
{
	struct decompression *job = argument;
	AUTO(decompressor_free) struct decompressor decompressor = { 0 };
	int fd = job->file->fd;

	for (size_t i; !job->error && (i = job->next++) < job->file->table.count;) {
		const struct frame *frame = &job->file->table.frames[i];
		int r = decompressor_load(&decompressor, source_from_fd(&fd), frame);
		await_turn(job, i);
		if (r >= 0 && !decompressor.zeros && !job->error)
			r = sink_write(job->sink, decompressor.plain, range_bytes(frame->plain), frame->plain.start);
		end_turn(job, r);
	}
	return NULL;
}

static int copy_raw(int fd, struct range range, struct sink sink)
{
	if (range_bytes(range) == 0)
		return 0;

	AUTO_FREE uint8_t *buffer = must(malloc(PIECE_BYTES));
	for (uint64_t end; file_next_data(fd, range.end, &range.start, &end);) {
		while (range.start < end) {
			size_t step = MIN(PIECE_BYTES, end - range.start);
			int r = pread_exact(fd, buffer, step, range.start);
			if (r == 0)
				r = sink_write(sink, buffer, step, range.start);
			if (r != 0)
				return r;
			range.start += step;
		}
	}
	return 0;
}

static int copy(const struct corefile *file, struct sink sink, unsigned threads, bool in_order)
{
	if (!file->compressed)
		return copy_raw(file->fd, (struct range){ 0, file->size_bytes }, sink);

	struct decompression job = {
		.file = file,
		.sink = sink,
		.in_order = in_order,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.turn_ended = PTHREAD_COND_INITIALIZER,
	};
	threads_run(threads, decompress_frames, &job);
	return job.error;
}

int corefile_copy(const struct corefile *file, struct sink sink, unsigned threads)
{
	return copy(file, sink, threads, true);
}

int corefile_copy_in_any_order(const struct corefile *file, struct sink sink, unsigned threads)
{
	return copy(file, sink, threads, false);
}

struct comparison {
	int raw_fd;
	uint64_t checked_bytes;
	uint8_t *buffer;
};

static int expect_zeros(void *context, const void *data, size_t length, uint64_t offset)
{
	(void)context, (void)offset;
	if (!is_zero(data, length))
		return -EBADMSG;
	return 0;
}

static int compare_piece(void *context, const void *data, size_t length, uint64_t offset)
{
	struct comparison *comparison = context;
	int r = copy_raw(comparison->raw_fd, (struct range){ comparison->checked_bytes, offset },
	                 (struct sink){ .write = expect_zeros });
	if (r >= 0)
		r = pread_exact(comparison->raw_fd, comparison->buffer, length, offset);
	comparison->checked_bytes = offset + length;
	if (r >= 0 && memcmp(comparison->buffer, data, length) != 0)
		return -EBADMSG;
	return r;
}

int corefile_compare(const struct corefile *compressed, const struct corefile *raw)
{
	if (compressed->size_bytes != raw->size_bytes)
		return -EBADMSG;

	AUTO_FREE uint8_t *buffer = must(malloc(FRAME_DATA_BYTES));
	struct comparison comparison = { .raw_fd = raw->fd, .buffer = buffer };
	int r = corefile_copy(compressed, (struct sink){ .write = compare_piece, .context = &comparison }, 1);
	if (r < 0)
		return r;
	return compare_piece(&comparison, "", 0, raw->size_bytes);
}

/* Remembers the error, which core_head_read() does not pass on. */
static int read_for_view(void *context, void *buffer, size_t length, uint64_t offset)
{
	struct core_view *view = context;
	view->read_error = source_read(view->backing.backing, buffer, length, offset);
	return view->read_error;
}

int core_view_open(struct core_view *view, struct corefile *file)
{
	view->backing =
		(struct core_memory){ .head = &view->head, .backing = corefile_source(file), .by_offset = true };
	view->memory = core_memory_source(&view->backing);

	enum head_status status =
		core_head_read(&view->head, (struct source){ .read = read_for_view, .context = view });
	if (status == HEAD_UNREADABLE)
		return view->read_error;
	if (status == HEAD_NOT_A_CORE)
		return -ENOEXEC;
	if (status == HEAD_CORRUPT)
		return -EBADMSG;
	if (view->head.too_many_segments)
		return -E2BIG;
	return core_notes_read(&view->notes, &view->head, corefile_source(file));
}

void core_view_close(struct core_view *view)
{
	core_head_free(&view->head);
	core_notes_free(&view->notes);
}
