/* A stored core, raw or compressed, behind one interface. */
#include "archive/corefile.h"

#include <stdatomic.h>

#include "base/child.h"
#include "base/io.h"
#include "base/text.h"

#define PIECE_BYTES (256 * KIB)

int corefile_open(struct corefile *ret, int fd, bool packed)
{
	AUTO(corefile_close) struct corefile file = { .fd = fcntl(fd, F_DUPFD_CLOEXEC, 3), .packed = packed };
	struct stat st;
	if (file.fd < 0 || fstat(file.fd, &st) < 0)
		return last_error();

	file.size_bytes = st.st_size;
	if (packed) {
		int r = seek_table_read(&file.table, source_from_fd(&file.fd), st.st_size);
		if (r < 0)
			return r;
		file.size_bytes = file.table.count ? file.table.frames[file.table.count - 1].plain.end : 0;
	}
	*ret = TAKE(file, COREFILE_NONE);
	return 0;
}

int corefile_open_stored(struct corefile *file, const struct store *store, const json_t *record, const char *key)
{
	const char *name = record_file(record, key);
	AUTO_CLOSE int fd = name ? open_regular(store->crashes_fd, name, O_RDONLY) : -ENOENT;
	bool packed = name && text_ends_with(name, ".zst");

	/* The daemon may have compressed it since the record was read. */
	if (fd == -ENOENT && name && text_ends_with(name, ".core")) {
		AUTO_FREE char *packed_name = text_format("%s.zst", name);
		fd = open_regular(store->crashes_fd, packed_name, O_RDONLY);
		packed = true;
	}

	int r = fd < 0 ? fd : corefile_open(file, fd, packed);
	if (r >= 0 && streq(key, "core") && record_outcome(record) == OUTCOME_COMPLETE &&
	    file->size_bytes < object_number(record, "core_bytes", 0))
		return -EBADMSG;
	return r;
}

void corefile_close(struct corefile *file)
{
	fd_close(&file->fd);
	seek_table_free(&file->table);
	unpacker_free(&file->unpacker);
}

const char *corefile_strerror(int error)
{
	if (error == -EBADMSG || error == -ENODATA)
		return "the file is damaged or cut short";
	if (error == -E2BIG)
		return "its headers and notes are past the limit";
	return error == -ENOEXEC ? "it is no ELF core" : strerror(-error);
}

static int corefile_read(void *context, void *buffer, size_t length, uint64_t offset)
{
	struct corefile *file = context;
	if (!file->packed)
		return pread_exact(file->fd, buffer, length, offset);

	for (uint8_t *out = buffer; length > 0;) {
		size_t index = range_search(file->table.frames, file->table.count, sizeof(struct frame), offset);
		if (index == file->table.count)
			return -ENODATA;
		const struct frame *frame = &file->table.frames[index];
		int r = unpacker_load(&file->unpacker, source_from_fd(&file->fd), frame);
		if (r < 0)
			return r;

		size_t step = MIN(length, frame->plain.end - offset);
		if (file->unpacker.zeros)
			memset(out, 0, step);
		else
			memcpy(out, file->unpacker.plain + (offset - frame->plain.start), step);
		out += step;
		offset += step;
		length -= step;
	}
	return 0;
}

struct source corefile_source(struct corefile *file)
{
	return (struct source){ corefile_read, file };
}

struct unpacking {
	const struct corefile *file;
	struct sink sink;
	bool in_order;
	pthread_mutex_t mutex;
	pthread_cond_t turn_ended;
	size_t turn; /* the frame that the sink gets next */
	atomic_size_t next;
	atomic_int error;
};

static void await_turn(struct unpacking *job, size_t index)
{
	pthread_mutex_lock(&job->mutex);
	while (job->in_order && job->turn != index)
		pthread_cond_wait(&job->turn_ended, &job->mutex);
	pthread_mutex_unlock(&job->mutex);
}

static void end_turn(struct unpacking *job, int result)
{
	pthread_mutex_lock(&job->mutex);
	job->error = job->error ?: MIN(result, 0);
	job->turn++;
	pthread_cond_broadcast(&job->turn_ended);
	pthread_mutex_unlock(&job->mutex);
}

static void *unpack_frames(void *argument)
{
	struct unpacking *job = argument;
	AUTO(unpacker_free) struct unpacker unpacker = { 0 };
	int fd = job->file->fd;

	for (size_t i; !job->error && (i = job->next++) < job->file->table.count;) {
		const struct frame *frame = &job->file->table.frames[i];
		int r = unpacker_load(&unpacker, source_from_fd(&fd), frame);
		await_turn(job, i);
		if (r >= 0 && !unpacker.zeros && !job->error)
			r = job->sink.write(job->sink.context, unpacker.plain, range_bytes(frame->plain),
			                    frame->plain.start);
		end_turn(job, r);
	}
	return NULL;
}

static int copy_raw(int fd, struct range range, struct sink sink)
{
	AUTO_FREE uint8_t *buffer = range_bytes(range) > 0 ? must(malloc(PIECE_BYTES)) : NULL;
	for (uint64_t end; buffer && file_next_data(fd, range.end, &range.start, &end);)
		for (size_t step; range.start < end; range.start += step) {
			step = MIN(PIECE_BYTES, end - range.start);
			int r = pread_exact(fd, buffer, step, range.start);
			if (r >= 0)
				r = sink.write(sink.context, buffer, step, range.start);
			if (r < 0)
				return r;
		}
	return 0;
}

static int copy(const struct corefile *file, struct sink sink, unsigned threads, bool in_order)
{
	if (!file->packed)
		return copy_raw(file->fd, (struct range){ 0, file->size_bytes }, sink);

	struct unpacking job = { file, sink, in_order, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };
	threads_run(threads, unpack_frames, &job);
	return job.error;
}

int corefile_copy(const struct corefile *file, struct sink sink, unsigned threads)
{
	return copy(file, sink, threads, true);
}

int corefile_scatter(const struct corefile *file, struct sink sink, unsigned threads)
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
	return is_zero(data, length) ? 0 : -EBADMSG;
}

static int compare_piece(void *context, const void *data, size_t length, uint64_t offset)
{
	struct comparison *comparison = context;
	int r = copy_raw(comparison->raw_fd, (struct range){ comparison->checked_bytes, offset },
	                 (struct sink){ expect_zeros });
	if (r >= 0)
		r = pread_exact(comparison->raw_fd, comparison->buffer, length, offset);
	comparison->checked_bytes = offset + length;
	return r < 0 ? r : memcmp(comparison->buffer, data, length) == 0 ? 0 : -EBADMSG;
}

int corefile_compare(const struct corefile *packed, const struct corefile *raw)
{
	if (packed->size_bytes != raw->size_bytes)
		return -EBADMSG;

	AUTO_FREE uint8_t *buffer = must(malloc(FRAME_DATA_BYTES));
	struct comparison comparison = { raw->fd, 0, buffer };
	int r = corefile_copy(packed, (struct sink){ compare_piece, &comparison }, 1);
	return r < 0 ? r : compare_piece(&comparison, "", 0, raw->size_bytes);
}

int core_view_open(struct core_view *view, struct corefile *file)
{
	view->backing = (struct core_memory){ &view->head, corefile_source(file), .by_offset = true };
	view->memory = core_memory_source(&view->backing);
	int r = core_head_read(&view->head, view->backing.backing);
	if (r >= 0 && view->head.too_many_segments)
		return -E2BIG;
	return r < 0 ? r : core_notes_read(&view->notes, &view->head, view->backing.backing);
}

void core_view_close(struct core_view *view)
{
	core_head_free(&view->head);
	core_notes_free(&view->notes);
}
