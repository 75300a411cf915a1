/* Replaces a stored raw core with a compressed one. At every moment the record names a whole file. */
#include "archive/compress.h"

#include "archive/corefile.h"
#include "base/io.h"
#include "base/text.h"
#include "store/writer.h"

#define LEVEL 3

static int pack(const struct corefile *raw, struct writer *writer)
{
	AUTO(packer_close) struct packer packer;
	packer_open(&packer, (struct sink){ writer_write, writer }, LEVEL);
	int r = corefile_copy(raw, (struct sink){ packer_write, &packer }, 1);
	if (r >= 0)
		r = packer_finish(&packer, raw->size_bytes);
	if (r >= 0)
		r = writer_end(writer, packer.packed_bytes);
	return r < 0 ? r : writer_sync(writer);
}

/* The sync dropped the new file from the cache, so this reads what the disk has. */
static int verify(const struct corefile *raw, const struct writer *writer)
{
	AUTO(corefile_close) struct corefile packed = COREFILE_NONE;
	int r = corefile_open(&packed, writer->fd, true);
	if (r >= 0)
		r = corefile_compare(&packed, raw);
	posix_fadvise(writer->fd, 0, 0, POSIX_FADV_DONTNEED);
	posix_fadvise(raw->fd, 0, 0, POSIX_FADV_DONTNEED);
	return r;
}

static int switch_over(struct store *store, const json_t *record, struct writer *writer)
{
	const char *raw_name = object_text(record, "core");
	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, store, record_id(record));
	if (r >= 0 && !object_is(edit.record, "core", raw_name))
		r = -ENOENT; /* evicted meanwhile */
	if (r >= 0)
		r = writer_publish(writer);
	if (r >= 0)
		r = file_sync(store->crashes_fd);
	if (r < 0)
		return r;

	object_set_text(edit.record, "core", writer->name);
	object_set_number(edit.record, "disk_bytes", file_disk_bytes(writer->fd, ""));
	r = edit_save(&edit);
	if (r >= 0)
		unlinkat(store->crashes_fd, raw_name, 0);
	return r;
}

int compress_core(struct store *store, const json_t *record, uint64_t chunk_bytes)
{
	AUTO(corefile_close) struct corefile raw = COREFILE_NONE;
	AUTO_CLOSE int fd = open_regular(store->crashes_fd, record_file(record, "core") ?: "", O_RDONLY);
	int r = fd < 0 ? fd : corefile_open(&raw, fd, false);
	if (r < 0)
		return r;
	posix_fadvise(raw.fd, 0, 0, POSIX_FADV_SEQUENTIAL);

	AUTO_FREE char *name = text_format("%s.core.zst", record_id(record));
	AUTO(writer_close) struct writer writer = WRITER_NONE;
	r = writer_open(&writer, store, store->crashes_fd, name,
	                (struct writer_options){ record_reader(record), chunk_bytes, UNLIMITED, .dense = true });
	if (r >= 0)
		r = pack(&raw, &writer);
	if (r >= 0)
		r = verify(&raw, &writer);
	return r < 0 ? r : switch_over(store, record, &writer);
}
