/* Reading bundles. They come from elsewhere, so nothing in them is trusted. */
#pragma once

#include "corefile/extract.h"

/* Both give NULL on success, or else what is wrong. */

/* Reads only as far as the record, which comes first. */
char *bundle_read_record(int fd, struct record **ret);

struct unpacking {
	int folder_fd;
	struct progress progress;
};
/* Unpacks the bundle's one folder into the given one. Only plain files are taken, and none outside. */
char *bundle_unpack(int fd, struct unpacking unpacking);

/* Whether the file is a tar archive, compressed or not. It is read from its start. */
bool file_is_bundle(int fd);
/* Hands the sink a file's plain bytes in order. It may be compressed with zstd, xz, lz4, gzip or bzip2. */
int file_decompress(int fd, struct sink sink, struct progress progress, uint64_t *ret_size_bytes);
