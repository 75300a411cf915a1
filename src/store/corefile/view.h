/* A stored core, with a reader that answers for it. */
#pragma once

#include "boundary/core.h"
#include "store/corefile/corefile.h"
#include "store/records.h"

/* It points into itself, so it must not be moved. */
struct core_view {
	struct reader *reader, own_reader;
	struct core_facts facts;
	struct named_ranges files; /* that the process had mapped */
};

/* Zero the view before. It fails unless all the headers and notes can be read. */
int core_view_open(struct core_view *view, const struct corefile *file);
/* The same, and the facts have a hash of the notes. */
int core_view_open_with_hash(struct core_view *view, const struct corefile *file);
void core_view_close(struct core_view *view);

/* Both make a stacks core in memory. */
int core_view_stacks(const struct core_view *view, enum stacks_kind kind, struct corefile *ret);
int stacks_of_file(const struct corefile *file, enum stacks_kind kind, struct corefile *ret);

/* Writes the plain core to fd. An empty regular file gets a hole for each page of zeros. */
int corefile_extract(const struct corefile *file, int fd, bool is_empty_file, struct progress progress);

/* Opens the core or the stacks that a record names. */
/* A complete core that has lost its end gives -EBADMSG. */
int corefile_open_core(struct corefile *file, const struct store *store, const struct record *record);
/* Compressed stacks are unpacked into memory. */
int corefile_open_stacks(struct corefile *file, const struct store *store, const struct record *record);
