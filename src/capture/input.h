/* The handler's stdin. The start of a stream is kept in memory, so that it can be parsed and then stored. */
#pragma once

#include "capture/watchdog.h"
#include "elfcore/head.h"

struct input {
	int fd;
	struct watchdog *watchdog;
	bool is_file, is_pipe;
	uint64_t file_bytes;
	uint8_t *prefix; /* never moves */
	size_t prefix_bytes;
};

int input_open(struct input *input, int fd, struct watchdog *watchdog);
void input_close(struct input *input);

/* Gives -E2BIG for what lies past CORE_MAX_HEAD_BYTES in a stream. */
struct source input_source(struct input *input);
/* Reads on until the prefix is this long. patience_usec is UNLIMITED, or leads to -EAGAIN. */
int input_fill(struct input *input, uint64_t length, uint64_t patience_usec);
/* The bytes at offset, which for a stream is where the last read ended. 0 at the end; -ETIMEDOUT when time is up. */
ssize_t input_read(struct input *input, void *buffer, size_t length, uint64_t offset);
/* The same verdict for a splice() or sendfile() that has just returned n. -EINTR means: call it again. */
ssize_t input_result(struct input *input, ssize_t n);

/* The kernel is still blocked on this pipe, so the process is still as it crashed. */
bool input_is_held(const struct input *input);
