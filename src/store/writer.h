/*
 * The chunk writer. Every large file of the store goes through it, under a partial name until it is published. Each
 * chunk is first admitted: checked against the file's size limit and the floor (space.h). What is known to hold data is
 * then preallocated, and only then written. So no file takes the disk below KeepFree, however many are written at once.
 *
 * Functions that write give 0, an enum write_refusal, or -errno.
 */
#pragma once

#include "base/stream.h"
#include "store/names.h"
#include "store/space.h"

#define DEFAULT_CHUNK_BYTES (16 * MIB)

struct writer_options {
	uid_t allowed_user;
	uint64_t chunk_bytes;
	uint64_t max_bytes;  /* on disk */
	uint64_t size_bytes; /* of the file, or 0 if that is not known */
	bool dense;          /* written in order and without holes */
	bool bypasses_cache; /* with O_DIRECT, as far as the filesystem and the ranges allow */
	bool is_in_a_hurry;  /* it stops bypassing the cache if the disk turns out to be slower than that */
};

/* A store handle has one open writer at a time. */
struct writer {
	struct store *store;
	struct writer_options options;
	int dir_fd, fd;
	int direct_fd;        /* the file again, with O_DIRECT; or -1 */
	uint64_t direct_usec; /* spent on writes to it */
	char *name, *partial_name;
	uint64_t file_bytes, admitted_bytes, written_bytes;
	uint64_t dirty_bytes;    /* in the page cache, since the last sync */
	bool has_taken_overhead; /* which the filesystem gives back when the file is synced */
	bool splice_is_refused;

	/* Of the current chunk. */
	uint64_t chunk_left_bytes, unsettled_bytes;
	struct range preallocated;
	uint64_t last_write_end;
	size_t extents_left;
	bool preallocates_extents;
};

#define WRITER_NONE ((struct writer){ .fd = -1, .direct_fd = -1 })

int writer_open(struct writer *writer, struct store *store, int dir_fd, const char *name,
                struct writer_options options);

/* Unless the file is dense, blocks of zeros become holes, and cost nothing. */
int writer_write(struct writer *writer, const void *data, size_t length, uint64_t offset);
struct sink writer_sink(struct writer *writer);
/*
 * Moves bytes that wait in a pipe to a range of the file, and moves the range's start past those that it has written.
 * The caller knows that data will follow up to data_end.
 */
int writer_splice(struct writer *writer, int pipe_fd, struct range *range, uint64_t data_end);

/* Opens the writer for a crash's stacks, and writes all of fd to it. Large ones are compressed, if they may be. */
int crash_write_stacks(struct writer *writer, struct store *store, const struct record *record, int fd,
                       uint64_t max_bytes, bool may_compress);
/* Stores a JVM's hs_err file. Without room for it, the crash goes without. */
void crash_keep_error_report(struct store *store, struct record *record, const char *text);

/* Ends the file at size_bytes, and gives back its unused reservation and claim. */
int writer_end(struct writer *writer, uint64_t size_bytes);
/* Writes the file to disk, and drops it from the page cache. */
int writer_sync(struct writer *writer);
int writer_publish(struct writer *writer);
/* Removes the file unless it was published. */
void writer_close(struct writer *writer);
