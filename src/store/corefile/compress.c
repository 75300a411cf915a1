/* Replaces a stored raw core with a compressed one. At every moment the record names a whole file. */
#include "store/corefile/compress.h"

#include "base/io.h"
#include "base/thread.h"
#include "boundary/reader.h"
#include "store/corefile/corefile.h"
#include "store/writer.h"

/* A second for each MiB is a hundredth of the usual speed. */
static struct reader reader_for(const struct corefile *raw)
{
	return READER_OF(READER_PROGRAM, READER_PATIENCE_USEC + file_disk_bytes(raw->fd, "") / MIB * SEC);
}

static int write_compressed(const struct corefile *raw, struct writer *writer)
{
	AUTO(reader_close) struct reader reader = reader_for(raw);
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	struct request request = {
		.job = ASK_COMPRESS,
		.file = &raw->fd,
		.sink = writer_sink(writer),
		.max_output_bytes = add_or_max(with_extent_maps(raw->size_bytes), MIB),
		.is_in_order = true,
	};
	int r = reader_ask(&reader, &request, &reply);
	if (r == 0)
		r = writer_end(writer, reply.header.numbers[0]);
	if (r != 0)
		return r;
	return writer_sync(writer);
}

/* By another reader. The sync dropped the new file from the cache, so that one reads what the disk has. */
static int verify(const struct corefile *raw, const struct writer *writer)
{
	AUTO(reader_close) struct reader reader = reader_for(raw);
	int r = reader_ask(&reader,
	                   &(struct request){ .job = ASK_COMPARE, .file = &writer->fd, .second_file = &raw->fd }, NULL);
	posix_fadvise(writer->fd, 0, 0, POSIX_FADV_DONTNEED);
	posix_fadvise(raw->fd, 0, 0, POSIX_FADV_DONTNEED);
	return r;
}

struct bulk_work {
	const struct corefile *raw;
	struct writer *writer;
	int result;
};

static void *write_and_verify(void *argument)
{
	struct bulk_work *work = argument;
	work->result = write_compressed(work->raw, work->writer);
	if (work->result == 0)
		work->result = verify(work->raw, work->writer);
	return NULL;
}

static int switch_over(struct store *store, const struct record *record, struct writer *writer)
{
	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, store, record->id);
	if (r < 0)
		return r;
	if (!streq(edit.record->core, record->core))
		return -ENOENT; /* evicted meanwhile */

	r = writer_publish(writer);
	if (r == 0)
		r = file_sync(store->crashes_fd);
	if (r < 0)
		return r;

	text_replace(&edit.record->core, writer->name);
	edit.record->disk_bytes = file_disk_bytes(writer->fd, "");
	r = edit_save(&edit);
	if (r == 0)
		crash_file_remove(store, record->id, FILE_CORE);
	return r;
}

int compress_core(struct store *store, const struct record *record, uint64_t chunk_bytes, bool when_idle)
{
	AUTO_CLOSE int fd = open_regular(store->crashes_fd, crash_core(record) ?: "", O_RDONLY);
	if (fd < 0)
		return fd;
	AUTO(corefile_close) struct corefile raw = COREFILE_NONE;
	int r = corefile_open(&raw, fd, false);
	if (r < 0)
		return r;
	posix_fadvise(raw.fd, 0, 0, POSIX_FADV_SEQUENTIAL);

	AUTO_FREE char *name = crash_file_name(record->id, FILE_COMPRESSED_CORE);
	AUTO(writer_close) struct writer writer = WRITER_NONE;
	struct writer_options options = {
		.allowed_user = record_allowed_user(record),
		.chunk_bytes = chunk_bytes,
		.max_bytes = UNLIMITED,
		.dense = true,
	};
	r = writer_open(&writer, store, store->crashes_fd, name, options);
	if (r != 0)
		return r;

	/* Others wait for the record's lock, so only the part without it may be starved. */
	struct bulk_work work = { .raw = &raw, .writer = &writer };
	if (when_idle)
		thread_run_idle(write_and_verify, &work);
	else
		write_and_verify(&work);
	if (work.result != 0)
		return work.result;
	return switch_over(store, record, &writer);
}
