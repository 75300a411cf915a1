/* Bundles, cores and records from elsewhere. A packer reads them, and nothing that it says is trusted. */
#pragma once

#include "boundary/reader.h"
#include "crash/json.h"

/* These two give NULL on success, or else what is wrong. */

/* fd is a record, or a bundle, of which only the start is read. */
char *foreign_read_record(struct reader *packer, int fd, bool is_bundle, struct record **ret);
/* Unpacks the bundle's one folder into the given one. Only plain files are taken, and none outside. */
char *bundle_unpack(struct reader *packer, int fd, int folder_fd, struct progress progress);

/* NULL unless fd is a record with this ID. */
struct record *foreign_read_brief_record(struct reader *packer, int fd, const char *id);

/* The job is ASK_IS_CORE or ASK_IS_BUNDLE. Either may be compressed. The file is left at its start. */
bool foreign_file_is(struct reader *packer, enum message_kind job, int fd);
/* Hands the sink a file's plain bytes in order. It may be compressed with zstd, xz, lz4, gzip or bzip2. */
int foreign_decompress(struct reader *packer, int fd, struct sink sink, struct progress progress,
                       uint64_t *ret_size_bytes);
