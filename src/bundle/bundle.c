/* Writing bundles, through libarchive. The core is a sparse member, so that it unpacks as small as it was stored. */
#include "bundle/bundle.h"

#include <archive.h>
#include <archive_entry.h>
#include <zstd.h>

#include "base/io.h"
#include "base/text.h"

/* Shorter runs of zeros are stored as data: GNU tar and libarchive both limit the map of holes. */
#define MIN_HOLE_BYTES (64 * KIB)
#define MAX_EXTENTS 16384

struct bundle {
	struct archive *archive;
	const struct record *record;
	const char *error_report;
	struct progress progress;
	uint64_t position, total_bytes;
};

static int archive_failure(struct archive *archive)
{
	if (archive_errno(archive) <= 0)
		return -EIO;
	return -archive_errno(archive);
}

static struct archive_entry *entry_new(const struct bundle *bundle, const char *path, uint64_t size_bytes)
{
	AUTO_FREE char *name = text_format("%s/%s", bundle->record->id, path);
	struct archive_entry *entry = must(archive_entry_new());
	archive_entry_copy_pathname(entry, name);
	if (*path)
		archive_entry_set_mode(entry, AE_IFREG | 0600);
	else
		archive_entry_set_mode(entry, AE_IFDIR | 0700);
	archive_entry_set_size(entry, size_bytes);
	archive_entry_set_mtime(entry, record_time(bundle->record) / SEC, 0);
	return entry;
}

/* Frees the entry. A name that is not UTF-8 gives a warning, and is stored all the same. */
static int entry_start(struct bundle *bundle, struct archive_entry *entry)
{
	bundle->position = 0;
	bundle->total_bytes = archive_entry_size(entry);
	int status = archive_write_header(bundle->archive, entry);
	archive_entry_free(entry);
	if (status < ARCHIVE_WARN)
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
	return progress_report(bundle->progress, bundle->position, bundle->total_bytes);
}

static int add_text(struct bundle *bundle, const char *path, const char *text)
{
	int r = entry_start(bundle, entry_new(bundle, path, strlen(text)));
	if (r < 0)
		return r;
	return put_data(bundle, text, strlen(text), 0);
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
	int r = entry_start(bundle, entry);
	if (r >= 0)
		r = corefile_copy(file, (struct sink){ .write = put_data, .context = bundle }, 1);
	if (r < 0)
		return r;
	return put_data(bundle, "", 0, file->size_bytes);
}

/* The places of one binary follow each other, and all but the first are hard links. */
static int add_binary(struct bundle *bundle, const struct placement *item, const struct placement *first)
{
	if (item == first) {
		AUTO(corefile_close) struct corefile file = COREFILE_NONE;
		int r = corefile_open(&file, item->fd, false);
		if (r < 0)
			return r;
		return add_file(bundle, item->path, &file);
	}

	AUTO_FREE char *target = text_format("%s/%s", bundle->record->id, first->path);
	struct archive_entry *entry = entry_new(bundle, item->path, 0);
	archive_entry_copy_hardlink(entry, target);
	return entry_start(bundle, entry);
}

static int add_all(struct bundle *bundle, const struct corefile *core, const struct layout *layout)
{
	AUTO_FREE char *record_text = record_format(bundle->record, RECORD_FOR_BUNDLE);
	AUTO_FREE char *gdbinit = layout_gdbinit("", layout->has_exe);
	int r = entry_start(bundle, entry_new(bundle, "", 0));
	if (r >= 0)
		r = add_text(bundle, LAYOUT_RECORD, record_text);
	if (r >= 0)
		r = add_text(bundle, "gdbinit", gdbinit);
	if (r >= 0 && bundle->error_report)
		r = add_text(bundle, LAYOUT_ERROR_REPORT, bundle->error_report);

	const struct placement *first = layout->items;
	FOREACH_N(item, layout->items, layout->count) {
		if (item->fd != first->fd)
			first = item;
		if (r >= 0)
			r = add_binary(bundle, item, first);
	}
	if (r < 0)
		return r;
	return add_file(bundle, LAYOUT_CORE, core);
}

/* libarchive's own zstd writes no checksum before version 3.7, and damage would then pass for memory. */
struct packer {
	ZSTD_CCtx *context;
	int fd;
};

static int compress_piece(struct packer *packer, ZSTD_inBuffer input, ZSTD_EndDirective directive)
{
	char buffer[128 * KIB];
	size_t left;
	do {
		ZSTD_outBuffer output = { .dst = buffer, .size = sizeof(buffer) };
		left = ZSTD_compressStream2(packer->context, &output, &input, directive);
		if (ZSTD_isError(left))
			return -ENOMEM;
		int r = write_all(packer->fd, buffer, output.pos);
		if (r < 0)
			return r;
	} while (input.pos < input.size || (directive == ZSTD_e_end && left > 0));
	return 0;
}

static la_ssize_t write_compressed(struct archive *archive, void *packer, const void *data, size_t length)
{
	int r = compress_piece(packer, (ZSTD_inBuffer){ .src = data, .size = length }, ZSTD_e_continue);
	if (r < 0) {
		archive_set_error(archive, -r, "%s", strerror(-r));
		return -1;
	}
	return length;
}

int bundle_write(int fd, const struct record *record, const char *error_report, const struct corefile *core,
                 const struct layout *layout, struct progress progress)
{
	struct bundle bundle = { .archive = must(archive_write_new()),
		                 .record = record,
		                 .error_report = error_report,
		                 .progress = progress };
	struct archive *archive = bundle.archive;

	struct packer packer = { .context = must(ZSTD_createCCtx()), .fd = fd };
	ZSTD_CCtx_setParameter(packer.context, ZSTD_c_checksumFlag, 1);

	bool ready = archive_write_set_format_pax_restricted(archive) == ARCHIVE_OK &&
	             archive_write_set_bytes_per_block(archive, 0) == ARCHIVE_OK &&
	             archive_write_open(archive, &packer, NULL, write_compressed, NULL) == ARCHIVE_OK;
	int r;
	if (ready)
		r = add_all(&bundle, core, layout);
	else
		r = archive_failure(archive);

	/* Closing would fill the rest of a member with zeros, and so make a bad bundle look whole. */
	if (r < 0)
		archive_write_fail(archive);
	else if (archive_write_close(archive) != ARCHIVE_OK)
		r = archive_failure(archive);
	archive_write_free(archive);
	if (r >= 0)
		r = compress_piece(&packer, (ZSTD_inBuffer){ 0 }, ZSTD_e_end);
	ZSTD_freeCCtx(packer.context);
	return r;
}
