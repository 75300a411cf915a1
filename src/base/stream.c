/* A file as a source or a sink. */
#include "base/stream.h"

#include "base/io.h"

static int read_from_fd(void *fd, void *buffer, size_t length, uint64_t position)
{
	return pread_exact(*(const int *)fd, buffer, length, position);
}

static int write_to_fd(void *fd, const void *data, size_t length, uint64_t offset)
{
	return pwrite_all(*(const int *)fd, data, length, offset);
}

struct source source_from_fd(const int *fd)
{
	return (struct source){ .read = read_from_fd, .context = (void *)fd };
}

struct sink sink_from_fd(const int *fd)
{
	return (struct sink){ .write = write_to_fd, .context = (void *)fd };
}

uint64_t source_word(struct source source, uint64_t position)
{
	uint64_t word;
	if (source_read(source, &word, sizeof(word), position) < 0)
		return 0;
	return word;
}

char *source_text(struct source source, uint64_t position, size_t max_bytes)
{
	AUTO_FREE char *text = must(malloc(max_bytes + SOURCE_TEXT_STEP + 1));
	for (size_t length = 0, step = 0; length < max_bytes; length += step) {
		step = SOURCE_TEXT_STEP - (position + length) % SOURCE_TEXT_STEP;
		if (source_read(source, text + length, step, position + length) < 0)
			return NULL;
		if (memchr(text + length, '\0', step))
			break;
	}
	return must(strndup(text, max_bytes));
}
