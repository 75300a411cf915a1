/* Writing bundles, through libarchive. The core is a sparse member, so that it unpacks as small as it was stored. */
#include <archive.h>
#include <archive_entry.h>
#include <zstd.h>

#include "base/io.h"
#include "base/text.h"
#include "base/thread.h"
#include "contents/contents.h"
#include "packer/jobs.h"

/* Shorter runs of zeros are stored as data: GNU tar and libarchive both limit the map of holes. */
#define MIN_HOLE_BYTES (64 * KIB)
#define MAX_EXTENTS 16384
#define MAX_THREADS 4

struct bundle {
	struct archive *archive;
	ZSTD_CCtx *context;
	int fd;
	char *id;
	uint64_t time_usec;
	uint64_t position, total_bytes;
	const struct corefile *file; /* that is being added */
	bool has_open_frame;
	bool is_copying; /* what libarchive writes has been written already, as a frame of that file */
};

static int archive_failure(struct archive *archive)
{
	if (archive_errno(archive) <= 0)
		return -EIO;
	return -archive_errno(archive);
}

static struct archive_entry *entry_new(const struct bundle *bundle, const char *path, uint64_t size_bytes)
{
	AUTO_FREE char *name = text_format("%s/%s", bundle->id, path);
	struct archive_entry *entry = must(archive_entry_new());
	archive_entry_copy_pathname(entry, name);
	if (*path)
		archive_entry_set_mode(entry, AE_IFREG | 0600);
	else
		archive_entry_set_mode(entry, AE_IFDIR | 0700);
	archive_entry_set_size(entry, size_bytes);
	archive_entry_set_mtime(entry, bundle->time_usec / SEC, 0);
	return entry;
}

/* Frees the entry. A name that is not UTF-8 gives a warning, and is stored all the same. */
static int entry_start(struct bundle *bundle, struct archive_entry *entry)
{
	bundle->position = 0;
	bundle->total_bytes = archive_entry_size(entry);
	int status = archive_write_header(bundle->archive, entry);
	archive_entry_free(entry);
	/* libarchive holds the map of holes back until it is given data, even none. */
	if (status < ARCHIVE_WARN || archive_write_data(bundle->archive, "", 0) < 0)
		return archive_failure(bundle->archive);
	return 0;
}

static int put_data(void *context, const void *data, size_t length, uint64_t offset)
{
	/* libarchive wants to be shown the holes, and drops them unread. */
	static char zeros[16 * MIB];
	struct bundle *bundle = context;

	while (bundle->position < offset + length) {
		la_ssize_t n;
		if (bundle->position < offset)
			n = archive_write_data(bundle->archive, zeros, MIN(sizeof(zeros), offset - bundle->position));
		else
			n = archive_write_data(bundle->archive, (const char *)data + (bundle->position - offset),
			                       offset + length - bundle->position);
		if (n <= 0)
			return archive_failure(bundle->archive);
		bundle->position += n;
	}
	return progress_report(progress_of_job(), bundle->position, bundle->total_bytes);
}

/* libarchive's own zstd writes no checksum before version 3.7, and damage would then pass for memory. */
static int compress_piece(struct bundle *bundle, ZSTD_inBuffer input, ZSTD_EndDirective directive)
{
	char buffer[128 * KIB];
	size_t left;
	bundle->has_open_frame = directive != ZSTD_e_end;
	do {
		ZSTD_outBuffer output = { .dst = buffer, .size = sizeof(buffer) };
		left = ZSTD_compressStream2(bundle->context, &output, &input, directive);
		if (ZSTD_isError(left))
			return -ENOMEM;
		int r = write_all(bundle->fd, buffer, output.pos);
		if (r < 0)
			return r;
	} while (input.pos < input.size || (directive == ZSTD_e_end && left > 0));
	return 0;
}

/*
 * A row of zstd frames is one stream, so a stored core's frames go into the bundle as they are. Each has been unpacked,
 * which proves it whole, and libarchive only counts its bytes.
 */
static int put_frame(void *context, const void *data, size_t length, uint64_t offset)
{
	struct bundle *bundle = context;
	const struct seek_table *table = &bundle->file->table;
	const struct frame *frame = &table->frames[range_search(table->frames, table->count, sizeof(*frame), offset)];
	AUTO_FREE void *packed = must(malloc(frame->compressed_bytes));
	int r = put_data(bundle, "", 0, offset);
	if (r >= 0 && bundle->has_open_frame)
		r = compress_piece(bundle, (ZSTD_inBuffer){ 0 }, ZSTD_e_end);
	if (r >= 0)
		r = pread_exact(bundle->file->fd, packed, frame->compressed_bytes, frame->offset);
	if (r >= 0)
		r = write_all(bundle->fd, packed, frame->compressed_bytes);
	if (r < 0)
		return r;

	bundle->is_copying = true;
	r = put_data(bundle, data, length, offset);
	bundle->is_copying = false;
	return r;
}

static void note_extent(struct ranges *extents, struct range data, uint64_t min_hole_bytes)
{
	data = (struct range){ data.start / BLOCK_BYTES * BLOCK_BYTES, data.end };
	if (extents->count > 0 && data.start < extents->items[extents->count - 1].end + min_hole_bytes)
		extents->items[extents->count - 1].end = data.end;
	else
		ranges_add(extents, data);
}

static void find_extents(const struct corefile *file, uint64_t min_hole_bytes, struct ranges *extents)
{
	FOREACH_N(frame, file->table.frames, file->table.count)
		if (!frame_is_zeros(frame, source_from_fd(&(int){ file->fd })))
			note_extent(extents, frame->plain, min_hole_bytes);
	for (struct range data = { 0 };
	     !file->compressed && file_next_data(file->fd, file->size_bytes, &data.start, &data.end);
	     data.start = data.end)
		note_extent(extents, data, min_hole_bytes);
}

static int add_file(struct bundle *bundle, const char *path, const struct corefile *file)
{
	AUTO(ranges_free) struct ranges extents = { 0 };
	for (uint64_t least = MIN_HOLE_BYTES; least == MIN_HOLE_BYTES || extents.count > MAX_EXTENTS; least *= 4) {
		ranges_free(&extents);
		find_extents(file, least, &extents);
	}

	struct archive_entry *entry = entry_new(bundle, path, file->size_bytes);
	FOREACH_N(extent, extents.items, extents.count)
		archive_entry_sparse_add_entry(entry, extent->start, range_bytes(*extent));
	struct sink sink = { .write = file->compressed ? put_frame : put_data, .context = bundle };
	bundle->file = file;
	int r = entry_start(bundle, entry);
	if (r >= 0)
		r = contents_copy(file, sink, threads_available(MAX_THREADS));
	if (r < 0)
		return r;
	return put_data(bundle, "", 0, file->size_bytes);
}

static la_ssize_t write_compressed(struct archive *archive, void *context, const void *data, size_t length)
{
	struct bundle *bundle = context;
	if (bundle->is_copying)
		return length;
	int r = compress_piece(bundle, (ZSTD_inBuffer){ .src = data, .size = length }, ZSTD_e_continue);
	if (r < 0) {
		archive_set_error(archive, -r, "%s", strerror(-r));
		return -1;
	}
	return length;
}

int job_bundle_start(void *state, struct message *request, struct reply *reply)
{
	(void)reply;
	struct bundle *bundle = must(malloc(sizeof(*bundle)));
	*bundle = (struct bundle){
		.archive = must(archive_write_new()),
		.context = must(ZSTD_createCCtx()),
		.fd = TAKE(request->fds[0], -1),
		.id = TAKE(request->bytes, NULL),
		.time_usec = request->header.numbers[0],
	};
	*(void **)state = bundle;
	ZSTD_CCtx_setParameter(bundle->context, ZSTD_c_checksumFlag, 1);
	ZSTD_CCtx_setParameter(bundle->context, ZSTD_c_nbWorkers, (int)threads_available(MAX_THREADS));
	ZSTD_CCtx_setParameter(bundle->context, ZSTD_c_jobSize, 2 * MIB);

	if (archive_write_set_format_pax_restricted(bundle->archive) != ARCHIVE_OK ||
	    archive_write_set_bytes_per_block(bundle->archive, 0) != ARCHIVE_OK ||
	    archive_write_open(bundle->archive, bundle, NULL, write_compressed, NULL) != ARCHIVE_OK)
		return archive_failure(bundle->archive);
	return entry_start(bundle, entry_new(bundle, "", 0));
}

int job_bundle_member(void *state, struct message *request, struct reply *reply)
{
	(void)reply;
	AUTO(corefile_close) struct corefile file = COREFILE_NONE;
	int r = corefile_open(&file, request->fds[0], request->header.is_compressed);
	if (r < 0)
		return r;
	return add_file(*(void **)state, request->bytes, &file);
}

int job_bundle_link(void *state, struct message *request, struct reply *reply)
{
	(void)reply;
	struct bundle *bundle = *(void **)state;
	AUTO_FREE char *target = text_format("%s/%s", bundle->id, request->bytes + strlen(request->bytes) + 1);
	struct archive_entry *entry = entry_new(bundle, request->bytes, 0);
	archive_entry_copy_hardlink(entry, target);
	return entry_start(bundle, entry);
}

int job_bundle_end(void *state, struct message *request, struct reply *reply)
{
	(void)request, (void)reply;
	struct bundle *bundle = *(void **)state;
	if (archive_write_close(bundle->archive) != ARCHIVE_OK)
		return archive_failure(bundle->archive);
	return compress_piece(bundle, (ZSTD_inBuffer){ 0 }, ZSTD_e_end);
}
