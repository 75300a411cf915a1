/*
 * A stored core, raw or compressed, behind one interface. A compressed core is a row of zstd frames with a table of
 * them (seekable.h), so any part can be read without unpacking the rest. The daemon compresses a core after its
 * capture, and removes the raw one only once it has compared the two (compress.h).
 */
#pragma once

#include "corefile/seekable.h"
#include "elfcore/notes.h"
#include "store/records.h"

struct corefile {
	int fd;
	bool compressed;
	uint64_t size_bytes; /* of the plain core */
	struct seek_table table;
	struct decompressor decompressor;
};

#define COREFILE_NONE ((struct corefile){ .fd = -1 })

/* Keeps a descriptor of its own. */
int corefile_open(struct corefile *ret, int fd, bool compressed);
/* A complete core that has lost its end gives -EBADMSG. */
int corefile_open_core(struct corefile *file, const struct store *store, const struct record *record);
int corefile_open_stacks(struct corefile *file, const struct store *store, const struct record *record);
void corefile_close(struct corefile *file);
/* For an error of any function here. */
const char *corefile_strerror(int error);

struct source corefile_source(struct corefile *file);
/* Hands the sink everything but the holes, in order, and nothing past an error. The threads unpack ahead. */
int corefile_copy(const struct corefile *file, struct sink sink, unsigned threads);
/* The same in no order, for a sink that several threads can write to at once. */
int corefile_copy_in_any_order(const struct corefile *file, struct sink sink, unsigned threads);
/* 0 if the compressed file holds exactly the raw one's bytes. */
int corefile_compare(const struct corefile *compressed, const struct corefile *raw);

/* A core file with its headers and notes read. It points into itself, so it must not be moved. */
struct core_view {
	struct core_head head;
	struct core_notes notes;
	struct core_memory backing;
	struct source memory;
	int read_error;
};
int core_view_open(struct core_view *view, struct corefile *file);
void core_view_close(struct core_view *view);
