/*
 * The chunk writer. Every large file of the store goes through it, under a partial name until it is published. Each
 * chunk is first admitted: checked against the file's size limit and the floor (space.h), and preallocated. Only then
 * is it written, through the page cache or past it (write_mode.h). So no file takes the disk below KeepFree, however
 * many are written at once.
 *
 * Functions that admit or write bytes give 0, an enum write_refusal, or -errno.
 */
#pragma once

#include "store/lock.h"
#include "store/space.h"
#include "store/write_mode.h"

#define DEFAULT_CHUNK_BYTES (16 * MIB)

struct writer_options {
	uid_t reader;
	uint64_t chunk_bytes;
	uint64_t max_bytes;    /* on disk */
	uint64_t size_bytes;   /* of the file, or 0 if that is not known */
	bool dense;            /* written in order and without holes, so each chunk is preallocated */
	uint64_t urgent_bytes; /* that a held process waits for; if they are many, O_DIRECT may be used */
};

/* A store handle has one open writer at a time, and threads take turns with it. */
struct writer {
	struct store *store;
	struct writer_options options;
	int dir_fd, fd;
	char *name, *partial_name;
	struct write_mode mode;
	struct lock disk_buffers;
	uint64_t file_bytes, admitted_bytes, written_bytes;
	bool has_taken_overhead; /* which the filesystem gives back when the file is synced */

	/* Of the current chunk, when the file is written in order. */
	uint64_t chunk_left_bytes, unsettled_bytes;
	uint64_t last_write_end;
	size_t extents_left;
	bool preallocates_extents;
};

#define WRITER_NONE ((struct writer){ .fd = -1, .mode.direct_fd = -1 })

int writer_open(struct writer *writer, struct store *store, int dir_fd, const char *name,
                struct writer_options options);

/* Admits the next chunk, as any ranges, which are then written through store/pieces.h and settled. */
int writer_admit(struct writer *writer, const struct range *ranges, size_t count, uint64_t *ret_unsettled_bytes);
void writer_settle(struct writer *writer, uint64_t unsettled_bytes);

/* For a caller that splices, in order: how many of these bytes it may write, to which descriptor, and that it did. */
int writer_prepare(struct writer *writer, uint64_t offset, uint64_t length, uint64_t *ret_length);
int writer_choose_fd(const struct writer *writer, uint64_t offset, uint64_t length);
void writer_advance(struct writer *writer, uint64_t length);

/* Unless the file is dense, blocks of zeros become holes, and cost nothing. */
int writer_write(struct writer *writer, const void *data, size_t length, uint64_t offset);
struct sink writer_sink(struct writer *writer);

/* Ends the file at size_bytes, and gives back its unused reservation and claim. */
int writer_end(struct writer *writer, uint64_t size_bytes);
/* Writes the file to disk, and drops it from the page cache. */
int writer_sync(struct writer *writer);
int writer_publish(struct writer *writer);
/* Removes the file unless it was published. */
void writer_close(struct writer *writer);
