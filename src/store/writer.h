/* The chunk writer. Every large file of the store goes through it, as NAME.partial until it is published. */
#pragma once

#include "store/space.h"

enum verdict {
	VERDICT_WRITE,
	VERDICT_AT_FLOOR,
	VERDICT_AT_MAX_SIZE
};

struct writer_options {
	uid_t reader;
	uint64_t chunk_bytes;
	uint64_t max_bytes;  /* on disk */
	uint64_t size_bytes; /* of the file, or 0 if that is not known */
	bool dense;          /* written in order and without holes, so each chunk is preallocated */
};

/* A store handle has one open writer at a time, and threads take turns with it. */
struct writer {
	struct store *store;
	struct writer_options options;
	int dir_fd, fd;
	char *name, *partial_name;
	enum verdict verdict; /* why the last refusal came */
	bool can_preallocate;
	uint64_t file_bytes, admitted_bytes;
	uint64_t credit_bytes, unsettled_bytes; /* of the current chunk */
};

#define WRITER_NONE ((struct writer){ .fd = -1 })

int writer_open(struct writer *writer, struct store *store, int dir_fd, const char *name,
                struct writer_options options);

/* The next chunk, as any ranges. A refusal is -ENOSPC or -EFBIG, with the verdict set. */
int writer_admit(struct writer *writer, const struct range *ranges, size_t count, bool preallocate,
                 uint64_t *ret_unsettled);
void writer_settle(struct writer *writer, uint64_t unsettled_bytes);

/* For a caller that writes by itself, in order: how many of these bytes it may write, then how many it did. */
int64_t writer_prepare(struct writer *writer, uint64_t offset, uint64_t length);
void writer_advance(struct writer *writer, uint64_t length);

/* context is the writer. Unless it is dense, blocks of zeros become holes, and cost nothing. */
int writer_write(void *context, const void *data, size_t length, uint64_t offset);

/* Ends the file at size_bytes, and gives back its unused reservation and claim. */
int writer_end(struct writer *writer, uint64_t size_bytes);
/* Writes the file to disk, and drops it from the page cache. */
int writer_sync(struct writer *writer);
int writer_publish(struct writer *writer);
/* Removes the file unless it was published. */
void writer_close(struct writer *writer);
