/*
 * Kept binaries. A name is only a hint of where to look: a build ID or a hash can be forged, so a file is
 * shared only after every byte has been compared.
 */
#include "archive/binaries.h"

#include <elf.h>

#include "base/io.h"
#include "base/text.h"
#include "store/writer.h"

#define PIECE_BYTES (256 * KIB)
#define MAX_NAMESAKES 1000
#define COPY_PATIENCE_USEC (2 * MINUTE)

/* From the size and both ends, where the build ID and the section table are. */
static int name_stem(int fd, uint64_t size_bytes, char **ret)
{
	uint8_t ends[2][BLOCK_BYTES] = { 0 };
	size_t length = MIN(size_bytes, BLOCK_BYTES);
	int r = pread_exact(fd, ends[0], length, 0);
	if (r >= 0)
		r = pread_exact(fd, ends[1], length, size_bytes - length);
	if (r < 0)
		return r;
	if (memcmp(ends[0], ELFMAG, SELFMAG) != 0)
		return -ENOEXEC;
	*ret = text_format("%016" PRIx64 "-%" PRIu64, hash_bytes(HASH_START, ends, sizeof(ends)), size_bytes);
	return 0;
}

static int files_are_equal(int a, int b, uint64_t size_bytes)
{
	AUTO_FREE uint8_t *left = must(malloc(PIECE_BYTES)), *right = must(malloc(PIECE_BYTES));
	for (uint64_t offset = 0; offset < size_bytes; offset += PIECE_BYTES) {
		size_t step = MIN(PIECE_BYTES, size_bytes - offset);
		int r = pread_exact(a, left, step, offset);
		if (r < 0)
			return r;
		if (pread_exact(b, right, step, offset) < 0 || memcmp(left, right, step) != 0)
			return 0;
	}
	return 1;
}

static int copy_in(struct store *store, int dir_fd, const char *name, int fd, uint64_t size_bytes, uid_t reader)
{
	AUTO(writer_close) struct writer writer = WRITER_NONE;
	int r = writer_open(&writer, store, dir_fd, name,
	                    (struct writer_options){ reader, 16 * MIB, UNLIMITED, size_bytes });
	if (r >= 0 && (r = space_claim(store, align_up(size_bytes, BLOCK_BYTES), &(struct space){ 0 })) == 0)
		r = -ENOSPC;

	AUTO_FREE uint8_t *buffer = must(malloc(PIECE_BYTES));
	for (uint64_t offset = 0; r >= 0 && offset < size_bytes; offset += PIECE_BYTES) {
		size_t step = MIN(PIECE_BYTES, size_bytes - offset);
		r = pread_exact(fd, buffer, step, offset);
		if (r >= 0)
			r = writer_write(&writer, buffer, step, offset);
	}
	if (r >= 0)
		r = writer_end(&writer, size_bytes);
	if (r >= 0)
		r = writer_sync(&writer);
	if (r >= 0)
		r = writer_publish(&writer);
	return r < 0 ? r : file_sync(dir_fd);
}

/* 1 if the name now stands for the file's bytes, 0 if it stands for others. */
static int keep_as(struct store *store, int dir_fd, const char *name, int fd, uint64_t size_bytes, uid_t reader)
{
	AUTO(lock_release) struct lock lock = { 0 };
	AUTO_CLOSE int kept_fd = open_regular(dir_fd, name, O_RDONLY);
	if (kept_fd == -ENOENT) {
		int r = lock_take(&lock, store, LOCK_BUSY, name, COPY_PATIENCE_USEC);
		kept_fd = r < 0 ? r : open_regular(dir_fd, name, O_RDONLY);
	}
	if (kept_fd == -ENOENT)
		return copy_in(store, dir_fd, name, fd, size_bytes, reader) ?: 1;
	if (kept_fd < 0)
		return kept_fd == -ELOOP || kept_fd == -EBADF ? 0 : kept_fd;

	int r = files_are_equal(fd, kept_fd, size_bytes);
	if (r > 0 && (lock.store || lock_take(&lock, store, LOCK_BUSY, name, LOCK_PATIENCE_USEC) >= 0))
		store_grant(store, kept_fd, reader);
	return r;
}

static int keep(struct store *store, int fd, uid_t reader, char **ret_name)
{
	struct stat st;
	if (fstat(fd, &st) < 0)
		return last_error();
	if (!S_ISREG(st.st_mode))
		return -ENOEXEC;
	if ((uint64_t)st.st_size > BINARY_MAX_BYTES)
		return -EFBIG;

	AUTO_FREE char *stem = NULL;
	AUTO_CLOSE int dir_fd = store_open_folder(store, "binaries");
	int r = dir_fd < 0 ? dir_fd : name_stem(fd, st.st_size, &stem);
	for (unsigned n = 1; r == 0 && n <= MAX_NAMESAKES; n++) {
		AUTO_FREE char *name = text_format("%s-%u", stem, n);
		r = keep_as(store, dir_fd, name, fd, st.st_size, reader);
		if (r > 0)
			*ret_name = TAKE(name, NULL);
	}
	return r ?: -EMLINK;
}

int binaries_keep(struct store *store, json_t *record, int fd, const char *path, struct range memory)
{
	if (!json_is_array(json_object_get(record, "binaries")))
		json_object_set_new(record, "binaries", json_array());

	AUTO_FREE char *name = NULL;
	int r = fd < 0 ? fd : keep(store, fd, record_reader(record), &name);
	if (r == -ENOEXEC)
		return 0; /* such as a JIT's code cache */

	json_t *entry = must(json_object());
	object_set_text(entry, "path", path);
	object_give_text(entry, "memory", text_format("%" PRIx64 "-%" PRIx64, memory.start, memory.end));
	object_set_text(entry, "file", name);
	if (r < 0)
		object_set_text(entry, "error", r == -ENOSPC ? "No room above KeepFree" : strerror(-r));
	json_array_append_new(json_object_get(record, "binaries"), entry);
	return r;
}

int binary_open(const struct store *store, const json_t *entry)
{
	const char *name = object_text(entry, "file");
	if (!*name || strchr(name, '/'))
		return -ENOENT;
	AUTO_CLOSE int dir_fd = store_open_folder(store, "binaries");
	return dir_fd < 0 ? dir_fd : open_regular(dir_fd, name, O_RDONLY);
}

struct range binary_memory(const json_t *entry)
{
	char *dash;
	uint64_t start = strtoull(object_text(entry, "memory"), &dash, 16);
	return (struct range){ start, *dash ? strtoull(dash + 1, NULL, 16) : 0 };
}
