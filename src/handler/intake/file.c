/* A core file on stdin, when the handler is run by hand. */
#include <sys/sendfile.h>

#include "base/io.h"
#include "handler/intake/kinds.h"

static ssize_t file_read(struct intake *intake, void *buffer, size_t length, uint64_t offset)
{
	return count_or_error(pread(intake->fd, buffer, length, offset));
}

static ssize_t file_prepare_splice(struct intake *intake, uint64_t offset, size_t length)
{
	posix_fadvise(intake->fd, offset + length, length, POSIX_FADV_WILLNEED);
	return MIN(length, sub_or_zero(intake->file_bytes, offset));
}

static ssize_t file_splice(struct intake *intake, int file_fd, uint64_t offset, size_t length)
{
	if (lseek(file_fd, offset, SEEK_SET) < 0)
		return last_error();
	return count_or_error(sendfile(file_fd, intake->fd, &(off_t){ offset }, length));
}

static struct range file_data(const struct intake *intake, uint64_t offset)
{
	struct range data = { .start = offset };
	if (file_next_data(intake->fd, intake->file_bytes, &data.start, &data.end))
		return data;
	return (struct range){ .start = intake->file_bytes, .end = intake->file_bytes };
}

const struct intake_kind intake_file = {
	.can_seek = true,
	.read = file_read,
	.prepare_splice = file_prepare_splice,
	.splice = file_splice,
	.next_data = file_data,
};
