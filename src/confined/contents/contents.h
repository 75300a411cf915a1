/* The bytes of a stored core, raw or compressed: any part of them, all of them in turn, or its headers and notes. */
#pragma once

#include "elfcore/notes.h"
#include "store/corefile/corefile.h"
#include "store/corefile/seekable.h"

/* Unpacks the frames of a compressed core, whose format store/corefile/seekable.h describes. */
/* Holds one frame at a time. Zeroed, it is ready for use. */
struct decompressor {
	ZSTD_DCtx *context;
	uint8_t *plain, *compressed;
	const struct frame *frame;
	bool zeros; /* the frame is all zeros, and plain is not filled */
};

/* -EBADMSG if the frame is damaged. */
int decompressor_load(struct decompressor *decompressor, struct source file, const struct frame *frame);
void decompressor_free(struct decompressor *decompressor);

/* Set the file, and zero the rest. */
struct contents {
	const struct corefile *file;
	struct decompressor decompressor;
};

struct source contents_source(struct contents *contents);
void contents_close(struct contents *contents);

/* Hands the sink everything but the holes, in order, and nothing past an error. The threads unpack ahead. */
int contents_copy(const struct corefile *file, struct sink sink, unsigned threads);
/* The same in no order, for a sink that several threads can write to at once. */
int contents_copy_in_any_order(const struct corefile *file, struct sink sink, unsigned threads);
/* 0 if the compressed file holds exactly the raw one's bytes. */
int contents_compare(const struct corefile *compressed, const struct corefile *raw);

/* A core file with its headers and notes read. It points into itself, so it must not be moved. */
struct parsed_core {
	struct contents contents;
	struct core_head head;
	struct core_notes notes;
	struct core_memory backing;
	struct source memory;
};

int parsed_core_open(struct parsed_core *core, const struct corefile *file);
void parsed_core_close(struct parsed_core *core);
