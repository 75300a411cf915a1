/* Reading bundles and compressed files, through libarchive. */
#include <archive.h>
#include <archive_entry.h>
#include <elf.h>

#include "answer/bundle/layout.h"
#include "base/io.h"
#include "contents/contents.h"
#include "crash/packed.h"
#include "packer/jobs.h"

#define BUFFER_BYTES (256 * KIB)

static void input_free(struct archive **archive)
{
	archive_read_free(*archive);
}

/* None of these filters runs a program. */
static struct archive *input_new(void)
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

static int fail_with(struct reply *reply, char *text)
{
	reply_with_text(reply, text);
	return -EBADMSG;
}

static int fail_as_damaged(struct reply *reply, struct archive *archive)
{
	return fail_with(reply, text_format("it is damaged, or no bundle (%.200s)",
	                                    archive_error_string(archive) ?: "it ends early"));
}

static int report_progress(struct archive *archive, int fd)
{
	struct stat file = { 0 };
	fstat(fd, &file);
	return progress_report(progress_of_job(), archive_filter_bytes(archive, -1), file.st_size);
}

/* The path below the bundle's folder, or NULL for what no bundle has. */
static const char *wanted_path(const char *path)
{
	const char *slash = strchr(path ?: "", '/');
	if (!slash || !layout_has_path(slash + 1))
		return NULL;
	return slash + 1;
}

/* Reads only as far as the record, which comes first. */
static int read_record_of_bundle(int fd, struct reply *reply, char **ret)
{
	AUTO(input_free) struct archive *archive = input_new();
	if (!open_tar(archive, fd))
		return fail_as_damaged(reply, archive);

	struct archive_entry *entry;
	int status;
	while (is_read(status = archive_read_next_header(archive, &entry)))
		if (streq(wanted_path(archive_entry_pathname(entry)), LAYOUT_RECORD))
			break;
	if (status == ARCHIVE_EOF)
		return fail_with(reply, text_copy("it is no bundle of corecatch's: it has no record"));
	if (!is_read(status))
		return fail_as_damaged(reply, archive);

	size_t length = MIN((uint64_t)archive_entry_size(entry), RECORD_MAX_BYTES);
	*ret = must(calloc(1, length + 1));
	if (archive_read_data(archive, *ret, length) != (ssize_t)length)
		return fail_as_damaged(reply, archive);
	return length;
}

int job_record(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	AUTO_FREE char *text = NULL;
	ssize_t length;
	if (request->header.numbers[0])
		length = read_record_of_bundle(request->fds[0], reply, &text);
	else
		length = read_text(request->fds[0], RECORD_MAX_BYTES, &text);
	if (length < 0)
		return length;

	AUTO_RECORD struct record *record = NULL;
	int r = record_parse(text, length, NULL, RECORD_WHOLE, &record);
	if (r == -EPROTONOSUPPORT)
		return fail_with(reply, text_copy("its record is of a newer format; upgrade corecatch"));
	if (r < 0)
		return fail_with(reply, text_copy("its record is damaged"));
	reply_with_text(reply, record_format(record, RECORD_FOR_HOOK));
	return 0;
}

int job_brief_record(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	AUTO_FREE char *text = NULL;
	ssize_t length = read_text(request->fds[0], RECORD_MAX_BYTES, &text);
	if (length < 0)
		return length;
	AUTO_RECORD struct record *record = NULL;
	int r = record_parse(text, length, request->bytes, RECORD_BRIEF, &record);
	if (r < 0)
		return r;

	FILE *out = must(open_memstream((char **)&reply->owned, &reply->parts[0].length));
	record_pack(record, out);
	fclose(out);
	reply->parts[0].bytes = reply->owned;
	return 0;
}

/* Holes take no room. */
static uint64_t data_bytes(struct archive_entry *entry)
{
	uint64_t bytes = 0;
	if (archive_entry_sparse_reset(entry) == 0)
		bytes = archive_entry_size(entry);
	for (la_int64_t offset, length; archive_entry_sparse_next(entry, &offset, &length) == ARCHIVE_OK;)
		bytes = add_or_max(bytes, length);
	return bytes;
}

/* Gives libarchive's status. Whatever is neither a plain file nor a hard link to one is passed over. */
static int pass_on_entry(struct archive *archive, int fd, struct archive_entry *entry)
{
	const char *path = wanted_path(archive_entry_pathname(entry));
	const char *target = wanted_path(archive_entry_hardlink(entry));
	if (path && target) {
		AUTO_FREE char *paths = text_format("%s%c%s", path, '\0', target);
		say(SAY_LINK, 0, 0, (struct span){ .bytes = paths, .length = strlen(path) + strlen(target) + 2 });
	}
	if (!path || archive_entry_hardlink(entry) || archive_entry_filetype(entry) != AE_IFREG)
		return ARCHIVE_EOF;

	say(SAY_FILE, archive_entry_size(entry), data_bytes(entry), span_of_text(path));
	const void *data;
	size_t length;
	int status;
	for (la_int64_t offset; (status = archive_read_data_block(archive, &data, &length, &offset)) == ARCHIVE_OK;) {
		sink_write(sink_of_pieces(), data, length, offset);
		report_progress(archive, fd);
	}
	return status;
}

int job_unpack(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	AUTO(input_free) struct archive *archive = input_new();
	if (!open_tar(archive, request->fds[0]))
		return fail_as_damaged(reply, archive);

	struct archive_entry *entry;
	int status;
	for (size_t count = 0; is_read(status = archive_read_next_header(archive, &entry)); count++) {
		if (count == LAYOUT_MAX_FILES)
			return fail_with(
				reply, text_format("it has more than %d files, which no bundle has", LAYOUT_MAX_FILES));
		if (pass_on_entry(archive, request->fds[0], entry) != ARCHIVE_EOF)
			return fail_as_damaged(reply, archive);
	}
	if (status != ARCHIVE_EOF)
		return fail_as_damaged(reply, archive);
	return 0;
}

int job_is_bundle(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	AUTO(input_free) struct archive *archive = input_new();
	struct archive_entry *entry;
	reply->numbers[0] = open_tar(archive, request->fds[0]) && is_read(archive_read_next_header(archive, &entry));
	return 0;
}

static int open_raw(struct archive *archive, int fd)
{
	struct archive_entry *entry;
	archive_read_support_format_raw(archive);
	archive_read_support_format_empty(archive);
	if (archive_read_open_fd(archive, fd, BUFFER_BYTES) != ARCHIVE_OK)
		return -EBADMSG;
	if (!is_read(archive_read_next_header(archive, &entry)))
		return -ENOEXEC;
	return 0;
}

int job_is_core(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	AUTO(input_free) struct archive *archive = input_new();
	Elf32_Ehdr header = { 0 }; /* the two classes are alike as far as the type */
	if (open_raw(archive, request->fds[0]) >= 0 && archive_read_data(archive, &header, sizeof(header)) > 0)
		reply->numbers[0] = memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_type == ET_CORE;
	if (header.e_ident[EI_DATA] == ELFDATA2MSB && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
	    be16toh(header.e_type) == ET_CORE)
		return -EPROTONOSUPPORT;
	return 0;
}

static int pass_on_plain_piece(void *context, const void *data, size_t length, uint64_t offset)
{
	const struct corefile *file = context;
	progress_report(progress_of_job(), offset, file->size_bytes);
	return sink_write(sink_of_pieces(), data, length, offset);
}

/* libarchive would read its holes. */
static int pass_on_plain_core(int fd, struct reply *reply)
{
	AUTO(corefile_close) struct corefile file = COREFILE_NONE;
	int r = corefile_open(&file, fd, false);
	if (r < 0)
		return r;
	reply->numbers[0] = file.size_bytes;
	return contents_copy(&file, (struct sink){ .write = pass_on_plain_piece, .context = &file }, 1);
}

int job_decompress(void *state, struct message *request, struct reply *reply)
{
	(void)state;
	AUTO(input_free) struct archive *archive = input_new();
	AUTO_FREE char *buffer = must(malloc(BUFFER_BYTES));
	int r = open_raw(archive, request->fds[0]);
	if (r >= 0 && archive_filter_code(archive, 0) == ARCHIVE_FILTER_NONE)
		return pass_on_plain_core(request->fds[0], reply);
	while (r >= 0) {
		la_ssize_t n = archive_read_data(archive, buffer, BUFFER_BYTES);
		if (n < 0)
			return -EBADMSG;
		if (n == 0)
			return 0;
		if (!is_zero(buffer, n))
			r = sink_write(sink_of_pieces(), buffer, n, reply->numbers[0]);
		reply->numbers[0] += n;
		report_progress(archive, request->fds[0]);
	}
	return r;
}
