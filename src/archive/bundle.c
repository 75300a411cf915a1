/* Bundles, through libarchive. The core is a sparse member, so that it unpacks as small as it was stored. */
#include "archive/bundle.h"

#include <archive.h>
#include <archive_entry.h>

#include "base/io.h"
#include "base/text.h"

/* Shorter runs of zeros are stored as data: GNU tar and libarchive both limit the map of holes. */
#define LEAST_HOLE_BYTES (64 * KIB)
#define MAX_EXTENTS 16384

struct bundle {
	struct archive *archive;
	const json_t *record;
	struct progress progress;
	uint64_t position, total_bytes;
};

static int archive_failure(struct archive *archive)
{
	return archive_errno(archive) > 0 ? -archive_errno(archive) : -EIO;
}

static struct archive_entry *entry_new(const struct bundle *bundle, const char *path, uint64_t size_bytes)
{
	AUTO_FREE char *name = text_format("%s/%s", record_id(bundle->record), path);
	struct archive_entry *entry = must(archive_entry_new());
	archive_entry_copy_pathname(entry, name);
	archive_entry_set_mode(entry, *path ? AE_IFREG | 0600 : AE_IFDIR | 0700);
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
	return status < ARCHIVE_WARN ? archive_failure(bundle->archive) : 0;
}

static int put_data(void *context, const void *data, size_t length, uint64_t offset)
{
	/* libarchive wants to be shown the holes, and drops them unread. */
	static char zeros[16 * MIB];
	struct bundle *bundle = context;

	while (bundle->position < offset + length) {
		bool in_gap = bundle->position < offset;
		la_ssize_t n = archive_write_data(
			bundle->archive, in_gap ? zeros : (const char *)data + (bundle->position - offset),
			in_gap ? MIN(sizeof(zeros), offset - bundle->position) : offset + length - bundle->position);
		if (n <= 0)
			return archive_failure(bundle->archive);
		bundle->position += n;
	}
	return progress_report(bundle->progress, bundle->position, bundle->total_bytes);
}

static int add_text(struct bundle *bundle, const char *path, const char *text)
{
	int r = entry_start(bundle, entry_new(bundle, path, strlen(text)));
	return r < 0 ? r : put_data(bundle, text, strlen(text), 0);
}

static void note_extent(struct ranges *extents, struct range data, uint64_t least_hole_bytes)
{
	data = (struct range){ data.start / BLOCK_BYTES * BLOCK_BYTES, data.end };
	if (extents->count > 0 && data.start < extents->items[extents->count - 1].end + least_hole_bytes)
		extents->items[extents->count - 1].end = data.end;
	else
		ranges_add(extents, data);
}

static void find_extents(const struct corefile *file, uint64_t least_hole_bytes, struct ranges *extents)
{
	FOREACH_N(frame, file->table.frames, file->table.count)
		if (!frame_is_zeros(frame, source_from_fd(&(int){ file->fd })))
			note_extent(extents, frame->plain, least_hole_bytes);
	for (struct range data = { 0 };
	     !file->packed && file_next_data(file->fd, file->size_bytes, &data.start, &data.end); data.start = data.end)
		note_extent(extents, data, least_hole_bytes);
}

static int add_file(struct bundle *bundle, const char *path, const struct corefile *file)
{
	AUTO(ranges_free) struct ranges extents = { 0 };
	for (uint64_t least = LEAST_HOLE_BYTES; least == LEAST_HOLE_BYTES || extents.count > MAX_EXTENTS; least *= 4) {
		ranges_free(&extents);
		find_extents(file, least, &extents);
	}

	struct archive_entry *entry = entry_new(bundle, path, file->size_bytes);
	FOREACH_N(extent, extents.items, extents.count)
		archive_entry_sparse_add_entry(entry, extent->start, range_bytes(*extent));
	int r = entry_start(bundle, entry);
	if (r >= 0)
		r = corefile_copy(file, (struct sink){ put_data, bundle }, 1);
	return r < 0 ? r : put_data(bundle, "", 0, file->size_bytes);
}

/* The places of one binary follow each other, and all but the first are hard links. */
static int add_binary(struct bundle *bundle, const struct placement *item, const struct placement *first)
{
	if (item == first) {
		AUTO(corefile_close) struct corefile file = COREFILE_NONE;
		int r = corefile_open(&file, item->fd, false);
		return r < 0 ? r : add_file(bundle, item->path, &file);
	}

	AUTO_FREE char *target = text_format("%s/%s", record_id(bundle->record), first->path);
	struct archive_entry *entry = entry_new(bundle, item->path, 0);
	archive_entry_copy_hardlink(entry, target);
	return entry_start(bundle, entry);
}

static int add_all(struct bundle *bundle, const struct corefile *core, const struct layout *layout)
{
	AUTO_FREE char *record_text = must(json_dumps(bundle->record, JSON_INDENT(2)));
	AUTO_FREE char *gdbinit = layout_gdbinit("", layout->has_exe);
	int r = entry_start(bundle, entry_new(bundle, "", 0));
	if (r >= 0)
		r = add_text(bundle, "record.json", record_text);
	if (r >= 0)
		r = add_text(bundle, "gdbinit", gdbinit);

	const struct placement *first = layout->items;
	FOREACH_N(item, layout->items, layout->count) {
		first = item->fd == first->fd ? first : item;
		if (r >= 0)
			r = add_binary(bundle, item, first);
	}
	return r < 0 ? r : add_file(bundle, LAYOUT_CORE, core);
}

int bundle_write(int fd, const json_t *record, const struct corefile *core, const struct layout *layout,
                 struct progress progress)
{
	struct bundle bundle = { must(archive_write_new()), record, progress };
	struct archive *archive = bundle.archive;

	/* Padding behind the last frame would be no zstd. */
	bool ready = archive_write_set_format_pax_restricted(archive) == ARCHIVE_OK &&
	             archive_write_add_filter_zstd(archive) == ARCHIVE_OK &&
	             archive_write_set_bytes_per_block(archive, 256 * KIB) == ARCHIVE_OK &&
	             archive_write_set_bytes_in_last_block(archive, 1) == ARCHIVE_OK &&
	             archive_write_open_fd(archive, fd) == ARCHIVE_OK;
	int r = ready ? add_all(&bundle, core, layout) : archive_failure(archive);

	/* Closing would fill the rest of a member with zeros, and so make a bad bundle look whole. */
	if (r < 0)
		archive_write_fail(archive);
	else if (archive_write_close(archive) != ARCHIVE_OK)
		r = archive_failure(archive);
	archive_write_free(archive);
	return r;
}

/* The path below the bundle's folder, or NULL for what gdb has no need of. */
static char *wanted_path(const char *path)
{
	const char *below = path ? strchr(path, '/') : NULL;
	if (!below++ || strstr(below, "/../"))
		return NULL;
	bool wanted = streq(below, LAYOUT_CORE) || streq(below, LAYOUT_EXE) || text_after(below, "sysroot/") ||
	              text_after(below, "libraries/");
	return wanted ? text_copy(below) : NULL;
}

static int unpack_entry(struct archive *archive, struct archive_entry *entry)
{
	AUTO_FREE char *path = wanted_path(archive_entry_pathname(entry));
	AUTO_FREE char *target = wanted_path(archive_entry_hardlink(entry));
	if (!path || (archive_entry_hardlink(entry) ? !target : archive_entry_filetype(entry) != AE_IFREG))
		return ARCHIVE_OK;

	archive_entry_copy_pathname(entry, path);
	archive_entry_copy_hardlink(entry, target);
	archive_entry_set_perm(entry, 0600);
	return archive_read_extract(archive, entry,
	                            ARCHIVE_EXTRACT_SECURE_NODOTDOT | ARCHIVE_EXTRACT_SECURE_SYMLINKS |
	                                    ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS | ARCHIVE_EXTRACT_SPARSE);
}

int bundle_unpack(const char *path, struct progress progress, char **ret_error)
{
	struct archive *archive = must(archive_read_new());
	archive_read_support_filter_zstd(archive);
	archive_read_support_format_tar(archive);

	int r = 0, status = archive_read_open_filename(archive, path, 256 * KIB);
	for (struct archive_entry *entry; r >= 0 && status >= ARCHIVE_WARN && status != ARCHIVE_EOF;) {
		status = archive_read_next_header(archive, &entry);
		if ((status == ARCHIVE_OK || status == ARCHIVE_WARN) && unpack_entry(archive, entry) != ARCHIVE_OK)
			status = ARCHIVE_FATAL;
		r = progress_report(progress, archive_filter_bytes(archive, -1), file_disk_bytes(AT_FDCWD, path));
	}
	if (r >= 0 && status != ARCHIVE_EOF)
		r = -EBADMSG;
	if (r < 0)
		*ret_error = text_copy(archive_error_string(archive) ?: strerror(-r));
	archive_read_free(archive);
	return r;
}
