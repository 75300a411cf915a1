/* Opens the core or the stacks that a record names. */
#include "store/corefile/stored.h"

#include "base/io.h"

static int open_stored(struct corefile *file, const struct store *store, const char *id, enum crash_file kind)
{
	AUTO_FREE char *name = crash_file_name(id, kind);
	AUTO_CLOSE int fd = open_regular(store->crashes_fd, name, O_RDONLY);
	if (fd < 0)
		return fd;
	return corefile_open(file, fd, kind == FILE_COMPRESSED_CORE);
}

int corefile_open_core(struct corefile *file, const struct store *store, const struct record *record)
{
	if (!crash_core(record))
		return -ENOENT;

	/* The daemon may have compressed it since the record was read. */
	int r = -ENOENT;
	if (!crash_core_is_compressed(record))
		r = open_stored(file, store, record->id, FILE_CORE);
	if (r == -ENOENT)
		r = open_stored(file, store, record->id, FILE_COMPRESSED_CORE);

	if (r >= 0 && record->outcome == OUTCOME_COMPLETE && file->size_bytes < known_or(record->core_bytes, 0))
		return -EBADMSG;
	return r;
}

int corefile_open_stacks(struct corefile *file, const struct store *store, const struct record *record)
{
	if (!crash_stacks(record))
		return -ENOENT;
	return open_stored(file, store, record->id, FILE_STACKS);
}
