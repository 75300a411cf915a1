/* The packer names the files of a bundle and sends their bytes. They are made here, after a check of each path. */
#include "answer/bundle/unpack.h"

#include <sys/statvfs.h>

#include "answer/bundle/layout.h"
#include "base/io.h"
#include "crash/packed.h"

/* Unpacking leaves at least so much free. */
#define SPARE_BYTES (16 * MIB)
#define MAX_FAILURE_BYTES KIB

struct unpacking {
	int folder_fd, file_fd;
	char *path; /* of that file */
	uint64_t file_bytes;
	size_t count;
	char *failure;
};

static char *describe_failure(const struct reader *packer, int error, const struct message *reply)
{
	if (packer->failure)
		return text_copy(packer->failure);
	if (!is_empty(reply->bytes))
		return must(strndup(reply->bytes, MAX_FAILURE_BYTES));
	return text_copy(strerror(-error));
}

char *foreign_read_record(struct reader *packer, int fd, bool is_bundle, struct record **ret)
{
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	struct request request = {
		.job = ASK_RECORD, .numbers = { is_bundle }, .file = &fd, .max_reply_bytes = 2 * RECORD_MAX_BYTES
	};
	int r = reader_ask(packer, &request, &reply);
	if (r >= 0 && record_parse(reply.bytes, reply.header.length, NULL, RECORD_WHOLE, ret) < 0)
		r = reader_reject(packer);
	if (r < 0)
		return describe_failure(packer, r, &reply);
	return NULL;
}

struct record *foreign_read_brief_record(struct reader *packer, int fd, const char *id)
{
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	struct request request = {
		.job = ASK_BRIEF_RECORD, .bytes = span_of_text(id), .file = &fd, .max_reply_bytes = 2 * RECORD_MAX_BYTES
	};
	if (reader_ask(packer, &request, &reply) < 0)
		return NULL;

	AUTO_RECORD struct record *record = record_unpack(reply.bytes, reply.header.length, RECORD_BRIEF);
	if (!record || !streq(record->id, id)) {
		reader_reject(packer);
		return NULL;
	}
	return TAKE(record, NULL);
}

static int need_room(struct unpacking *unpacking, uint64_t bytes)
{
	struct statvfs fs;
	if (fstatvfs(unpacking->folder_fd, &fs) < 0 || fs.f_blocks == 0 ||
	    fs.f_bavail * fs.f_frsize >= add_or_max(bytes, SPARE_BYTES))
		return 0;
	unpacking->failure = text_copy("there is no space to unpack it; point TMPDIR at a larger disk");
	return -ENOSPC;
}

static int fail_at_path(struct unpacking *unpacking, int error)
{
	unpacking->failure = text_format("%s could not be unpacked: %s", unpacking->path, strerror(-error));
	return error;
}

static int make_file(struct unpacking *unpacking, uint64_t size_bytes, uint64_t data_bytes)
{
	int r = need_room(unpacking, data_bytes);
	if (r < 0)
		return r;
	unpacking->file_fd = open_at(unpacking->folder_fd, unpacking->path, O_WRONLY | O_CREAT | O_EXCL, 0600);
	unpacking->file_bytes = size_bytes;
	r = unpacking->file_fd;
	if (r >= 0)
		r = file_resize(unpacking->file_fd, size_bytes);
	if (r < 0)
		return fail_at_path(unpacking, r);
	return 0;
}

/* It makes no symbolic link, and takes no path with "..", so nothing can lead out of the folder. */
static int take_member(void *context, const struct message *member)
{
	struct unpacking *unpacking = context;
	const struct message_header *header = &member->header;
	const char *path = member->bytes, *target = path + MIN(strlen(path) + 1, header->length);
	bool is_link = header->kind == SAY_LINK && layout_has_path(target);
	if ((header->kind != SAY_FILE && !is_link) || !layout_has_path(path) || ++unpacking->count > LAYOUT_MAX_FILES)
		return -EPROTO;

	fd_close(&unpacking->file_fd);
	text_replace(&unpacking->path, path);
	make_parents(unpacking->folder_fd, path);
	if (!is_link)
		return make_file(unpacking, header->numbers[0], header->numbers[1]);
	if (linkat(unpacking->folder_fd, target, unpacking->folder_fd, path, 0) < 0)
		return fail_at_path(unpacking, last_error());
	return 0;
}

static int take_bytes(void *context, const void *data, size_t length, uint64_t offset)
{
	struct unpacking *unpacking = context;
	if (unpacking->file_fd < 0 || offset + length > unpacking->file_bytes)
		return -EPROTO;
	int r = need_room(unpacking, 0);
	if (r < 0)
		return r;
	ssize_t n = pwrite_sparse(unpacking->file_fd, data, length, offset);
	if (n < 0)
		return fail_at_path(unpacking, n);
	return 0;
}

char *bundle_unpack(struct reader *packer, int fd, int folder_fd, struct progress progress)
{
	struct unpacking unpacking = { .folder_fd = folder_fd, .file_fd = -1 };
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	struct request request = {
		.job = ASK_UNPACK,
		.file = &fd,
		.max_reply_bytes = MAX_FAILURE_BYTES,
		.sink = { .write = take_bytes, .context = &unpacking },
		.max_output_bytes = INT64_MAX,
		.progress = progress,
		.take_notice = take_member,
		.context = &unpacking,
	};
	int r = reader_ask(packer, &request, &reply);
	fd_close(&unpacking.file_fd);
	free(unpacking.path);
	if (r < 0)
		return unpacking.failure ?: describe_failure(packer, r, &reply);
	if (faccessat(folder_fd, LAYOUT_CORE, F_OK, 0) < 0)
		return text_copy("it is no bundle of corecatch's: it has no core");
	return NULL;
}

bool foreign_file_is(struct reader *packer, enum message_kind job, int fd)
{
	bool is_so = reader_says_yes(packer, &(struct request){ .job = job, .file = &fd });
	lseek(fd, 0, SEEK_SET);
	return is_so;
}

int foreign_decompress(struct reader *packer, int fd, struct sink sink, struct progress progress,
                       uint64_t *ret_size_bytes)
{
	AUTO(message_free) struct message reply = MESSAGE_NONE;
	struct request request = {
		.job = ASK_DECOMPRESS, .file = &fd, .sink = sink, .max_output_bytes = INT64_MAX, .progress = progress
	};
	int r = reader_ask(packer, &request, &reply);
	if (r == 0 && reply.header.numbers[0] > INT64_MAX)
		return reader_reject(packer);
	if (r == 0)
		*ret_size_bytes = reply.header.numbers[0];
	return r;
}
