/* What differs between the kinds of intake. Only this folder includes it. */
#pragma once

#include "handler/intake/intake.h"

/* The functions make one attempt, and give a count or -errno. */
struct intake_kind {
	bool can_seek, can_hold;
	ssize_t (*read)(struct intake *intake, void *buffer, size_t length, uint64_t offset);
	/* These two are NULL where splicing gains nothing. */
	ssize_t (*prepare_splice)(struct intake *intake, uint64_t offset, size_t length);
	ssize_t (*splice)(struct intake *intake, int file_fd, uint64_t offset, size_t length);
	struct range (*next_data)(const struct intake *intake, uint64_t offset);

	/* Only where a process can be held. */
	void (*enlarge_buffer)(int fd);
	uint64_t (*buffer_bytes)(int fd);
	bool (*sender_is_there)(int fd);
};

/* The last is for any other stream, such as a socket that a person has put on stdin. */
extern const struct intake_kind intake_file, intake_pipe, intake_socket, intake_other_stream;

static inline ssize_t count_or_error(ssize_t n)
{
	if (n < 0)
		return last_error();
	return n;
}
