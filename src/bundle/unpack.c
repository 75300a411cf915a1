/* Reading bundles and compressed files, through libarchive. */
#include "bundle/unpack.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/statvfs.h>

#include "base/io.h"
#include "bundle/layout.h"

#define BUFFER_BYTES (256 * KIB)
#define MAX_FILES 16384
/* Unpacking leaves at least so much free. */
#define SPARE_BYTES (16 * MIB)

static void reader_free(struct archive **archive)
{
	archive_read_free(*archive);
}

/* None of these filters runs a program. */
static struct archive *reader_new(void)
{
	struct archive *archive = must(archive_read_new());
	archive_read_support_filter_zstd(archive);
	archive_read_support_filter_xz(archive);
	archive_read_support_filter_lz4(archive);
	archive_read_support_filter_gzip(archive);
	archive_read_support_filter_bzip2(archive);
	return archive;
}

static bool open_tar(struct archive *archive, int fd)
{
	archive_read_support_format_tar(archive);
	return archive_read_open_fd(archive, fd, BUFFER_BYTES) == ARCHIVE_OK;
}

/* A name that is not UTF-8 gives a warning. */
static bool is_read(int status)
{
	return status == ARCHIVE_OK || status == ARCHIVE_WARN;
}

static char *describe_damage(struct archive *archive)
{
	return text_format("it is damaged, or no bundle (%s)", archive_error_string(archive) ?: "it ends early");
}

static int report_progress(struct archive *archive, int fd, struct progress progress)
{
	struct stat file = { 0 };
	fstat(fd, &file);
	return progress_report(progress, archive_filter_bytes(archive, -1), file.st_size);
}

/* The path below the bundle's folder, or NULL for what no bundle has. */
static const char *wanted_path(const char *path)
{
	static const char *const names[] = { LAYOUT_CORE, LAYOUT_EXE, LAYOUT_RECORD, LAYOUT_ERROR_REPORT };

	const char *slash = strchr(path ?: "", '/');
	if (!slash || strstr(slash, "/../"))
		return NULL;
	const char *below = slash + 1;
	FOREACH(name, names)
		if (streq(below, *name))
			return below;
	if (text_after(below, LAYOUT_SYSROOT "/") || text_after(below, LAYOUT_LIBRARIES "/"))
		return below;
	return NULL;
}

char *bundle_read_record(int fd, struct record **ret)
{
	AUTO(reader_free) struct archive *archive = reader_new();
	if (!open_tar(archive, fd))
		return describe_damage(archive);

	struct archive_entry *entry;
	int status;
	while (is_read(status = archive_read_next_header(archive, &entry)))
		if (streq(wanted_path(archive_entry_pathname(entry)), LAYOUT_RECORD))
			break;
	if (status == ARCHIVE_EOF)
		return text_copy("it is no bundle of corecatch's: it has no record");
	if (!is_read(status))
		return describe_damage(archive);

	size_t length = MIN((uint64_t)archive_entry_size(entry), RECORD_MAX_BYTES);
	AUTO_FREE char *text = must(calloc(1, length + 1));
	if (archive_read_data(archive, text, length) != (ssize_t)length)
		return describe_damage(archive);
	return record_parse_foreign(text, length, ret);
}

/* Holes take no room. */
static bool has_room_for(struct archive_entry *entry, const struct unpacking *unpacking)
{
	uint64_t bytes = 0;
	if (archive_entry_sparse_reset(entry) == 0)
		bytes = archive_entry_size(entry);
	for (la_int64_t offset, length; archive_entry_sparse_next(entry, &offset, &length) == ARCHIVE_OK;)
		bytes = add_or_max(bytes, length);

	struct statvfs fs;
	if (fstatvfs(unpacking->folder_fd, &fs) < 0 || fs.f_blocks == 0)
		return true;
	return fs.f_bavail * fs.f_frsize >= add_or_max(bytes, SPARE_BYTES);
}

static char *unpack_file(struct archive *archive, int fd, const char *path, uint64_t size_bytes,
                         const struct unpacking *unpacking)
{
	AUTO_CLOSE int out_fd = open_at(unpacking->folder_fd, path, O_WRONLY | O_CREAT | O_EXCL, 0600);
	int r = out_fd, status = ARCHIVE_OK;
	if (r >= 0)
		r = file_resize(out_fd, size_bytes);

	const void *data;
	size_t length;
	for (la_int64_t offset;
	     r >= 0 && (status = archive_read_data_block(archive, &data, &length, &offset)) == ARCHIVE_OK;) {
		r = MIN(pwrite_sparse(out_fd, data, length, offset), 0);
		if (r >= 0)
			r = report_progress(archive, fd, unpacking->progress);
	}
	if (r < 0)
		return text_format("%s could not be unpacked: %s", path, strerror(-r));
	if (status != ARCHIVE_EOF)
		return describe_damage(archive);
	return NULL;
}

/* It makes no symbolic link, and takes no path with "..", so nothing can lead out of the folder. */
static char *unpack_entry(struct archive *archive, int fd, struct archive_entry *entry,
                          const struct unpacking *unpacking)
{
	const char *path = wanted_path(archive_entry_pathname(entry));
	const char *target = wanted_path(archive_entry_hardlink(entry));
	bool is_plain_file = !archive_entry_hardlink(entry) && archive_entry_filetype(entry) == AE_IFREG;
	if (!path || (!is_plain_file && !target))
		return NULL;

	make_parents(unpacking->folder_fd, path);
	if (target && linkat(unpacking->folder_fd, target, unpacking->folder_fd, path, 0) < 0)
		return text_format("%s could not be unpacked: %m", path);
	if (target)
		return NULL;
	if (!has_room_for(entry, unpacking))
		return text_copy("there is no space to unpack it; point TMPDIR at a larger disk");
	return unpack_file(archive, fd, path, archive_entry_size(entry), unpacking);
}

char *bundle_unpack(int fd, struct unpacking unpacking)
{
	AUTO(reader_free) struct archive *archive = reader_new();
	if (!open_tar(archive, fd))
		return describe_damage(archive);

	struct archive_entry *entry;
	int status;
	for (size_t count = 0; is_read(status = archive_read_next_header(archive, &entry)); count++) {
		if (count == MAX_FILES)
			return text_format("it has more than %d files, which no bundle has", MAX_FILES);
		char *failure = unpack_entry(archive, fd, entry, &unpacking);
		if (failure)
			return failure;
	}
	if (status != ARCHIVE_EOF)
		return describe_damage(archive);
	if (faccessat(unpacking.folder_fd, LAYOUT_CORE, F_OK, 0) < 0)
		return text_copy("it is no bundle of corecatch's: it has no core");
	return NULL;
}

bool file_is_bundle(int fd)
{
	AUTO(reader_free) struct archive *archive = reader_new();
	struct archive_entry *entry;
	bool is_tar = open_tar(archive, fd) && is_read(archive_read_next_header(archive, &entry));
	lseek(fd, 0, SEEK_SET);
	return is_tar;
}

int file_decompress(int fd, struct sink sink, struct progress progress, uint64_t *ret_size_bytes)
{
	AUTO(reader_free) struct archive *archive = reader_new();
	struct archive_entry *entry;
	archive_read_support_format_raw(archive);
	archive_read_support_format_empty(archive);
	if (archive_read_open_fd(archive, fd, BUFFER_BYTES) != ARCHIVE_OK)
		return -EBADMSG;
	if (!is_read(archive_read_next_header(archive, &entry)))
		return -ENOEXEC;

	AUTO_FREE char *buffer = must(malloc(BUFFER_BYTES));
	for (*ret_size_bytes = 0;;) {
		la_ssize_t n = archive_read_data(archive, buffer, BUFFER_BYTES);
		if (n < 0)
			return -EBADMSG;
		if (n == 0)
			return 0;
		int r = sink_write(sink, buffer, n, *ret_size_bytes);
		if (r == 0)
			r = report_progress(archive, fd, progress);
		if (r != 0)
			return r;
		*ret_size_bytes += n;
	}
}
