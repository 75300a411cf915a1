/*
 * Kept binaries. A name is only a hint of where to look: a build ID or a hash can be forged, so a file is shared only
 * after every byte has been compared. A kept file notes the last originals that it was compared with in an extended
 * attribute, so that the next crash of the same user from the same, unchanged file need not read it.
 */
#include "store/binaries.h"

#include <elf.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "base/io.h"
#include "store/writer.h"

#define PIECE_BYTES (256 * KIB)
#define MAX_FILES_WITH_ONE_HASH 1000
#define COPY_LOCK_TIMEOUT_USEC (2 * MINUTE)
#define ORIGINALS_ATTRIBUTE "user.corecatch.originals"
#define MAX_NOTED_ORIGINALS 8

struct noted_original {
	uint64_t allowed_user, inode, modified_nsec, changed_nsec, created_nsec;
};

static struct noted_original note_of(const struct original *original)
{
	const struct file_stamp *stamp = &original->stamp;
	return (struct noted_original){ original->allowed_user, stamp->inode, stamp->modified_nsec, stamp->changed_nsec,
		                        stamp->created_nsec };
}

static bool is_noted(int kept_fd, const struct original *original)
{
	struct noted_original notes[MAX_NOTED_ORIGINALS] = { 0 }, wanted = note_of(original);
	if (!original->trusts_stamp || fgetxattr(kept_fd, ORIGINALS_ATTRIBUTE, notes, sizeof(notes)) < 0)
		return false;
	FOREACH(note, notes)
		if (memcmp(note, &wanted, sizeof(wanted)) == 0)
			return true;
	return false;
}

/* The newest comes first. Where the store has no extended attributes, each crash compares the bytes. */
static void add_note(int kept_fd, const struct original *original)
{
	struct noted_original notes[MAX_NOTED_ORIGINALS + 1] = { note_of(original) };
	size_t max_bytes = MAX_NOTED_ORIGINALS * sizeof(*notes);
	size_t older_bytes = MAX(fgetxattr(kept_fd, ORIGINALS_ATTRIBUTE, notes + 1, max_bytes), 0);
	fsetxattr(kept_fd, ORIGINALS_ATTRIBUTE, notes, MIN(sizeof(*notes) + older_bytes, max_bytes), 0);
}

static int read_original(struct original *original, void *buffer, size_t length, uint64_t offset)
{
	if (original->note_read)
		original->note_read(true);
	int r = pread_exact(original->fd, buffer, length, offset);
	if (original->note_read)
		original->note_read(false);
	return r;
}

static struct binary_result failure(int error)
{
	return (struct binary_result){ .status = BINARY_FAILED, .error = error };
}

/* Asked after the file has been read, and before anyone gets what was read. */
static struct binary_result check_unchanged(const struct original *original)
{
	struct file_stamp now;
	int r = file_stamp_take(original->fd, &now);
	if (r < 0)
		return failure(r);
	if (!file_stamp_holds(&original->stamp, &now))
		return (struct binary_result){ .status = BINARY_CHANGED_SINCE };
	return (struct binary_result){ .status = BINARY_OK };
}

/* 1 or 0, or -errno. */
static int files_are_equal(struct original *original, int kept_fd)
{
	uint64_t size_bytes = original->stamp.size_bytes;
	AUTO_FREE uint8_t *ours = must(malloc(PIECE_BYTES)), *kept = must(malloc(PIECE_BYTES));
	for (uint64_t offset = 0; offset < size_bytes; offset += PIECE_BYTES) {
		size_t step = MIN(PIECE_BYTES, size_bytes - offset);
		int r = read_original(original, ours, step, offset);
		if (r < 0)
			return r;
		if (pread_exact(kept_fd, kept, step, offset) < 0 || memcmp(ours, kept, step) != 0)
			return 0;
	}
	return 1;
}

static int write_copy(struct writer *writer, struct original *original)
{
	uint64_t size_bytes = original->stamp.size_bytes;
	int r = space_claim(writer->store, align_up(size_bytes, BLOCK_BYTES), &(struct space){ 0 });

	AUTO_FREE uint8_t *buffer = must(malloc(PIECE_BYTES));
	for (uint64_t offset = 0; r == 0 && offset < size_bytes; offset += PIECE_BYTES) {
		size_t step = MIN(PIECE_BYTES, size_bytes - offset);
		r = read_original(original, buffer, step, offset);
		if (r == 0)
			r = writer_write(writer, buffer, step, offset);
	}
	if (r != 0)
		return r;
	return writer_end(writer, size_bytes);
}

static struct binary_result copy_in(struct store *store, int dir_fd, const char *name, struct original *original)
{
	struct space space;
	if (space_measure(store, &space) >= 0 && space.room_inodes == 0)
		return (struct binary_result){ .status = BINARY_NO_ROOM };

	AUTO(writer_close) struct writer writer = WRITER_NONE;
	struct writer_options options = {
		.allowed_user = original->allowed_user,
		.chunk_bytes = DEFAULT_CHUNK_BYTES,
		.max_bytes = UNLIMITED,
		.size_bytes = original->stamp.size_bytes,
	};
	int r = writer_open(&writer, store, dir_fd, name, options);
	if (r == 0)
		r = write_copy(&writer, original);
	if (r == WRITE_AT_FLOOR)
		return (struct binary_result){ .status = BINARY_NO_ROOM };
	if (r != 0)
		return failure(r);

	struct binary_result result = check_unchanged(original);
	if (result.status != BINARY_OK)
		return result;
	r = writer_publish(&writer);
	if (r < 0)
		return failure(r);
	result.name = text_copy(name);
	return result;
}

/* Gives BINARY_OK without a name if that name stands for other bytes. */
static struct binary_result keep_as(struct store *store, int dir_fd, const char *name, struct original *original)
{
	/* It is held until the store is closed, by when a record names the file. */
	int shared = lock_share(&(struct lock){ 0 }, store, LOCK_BINARY, name, COPY_LOCK_TIMEOUT_USEC);
	if (shared < 0)
		return failure(shared);

	AUTO(lock_release) struct lock lock = { 0 };
	AUTO_CLOSE int kept_fd = open_regular(dir_fd, name, O_RDONLY);
	if (kept_fd == -ENOENT) {
		/* Another handler may be copying it just now. */
		int r = lock_take(&lock, store, LOCK_BUSY, name, COPY_LOCK_TIMEOUT_USEC);
		if (r < 0)
			return failure(r);
		kept_fd = open_regular(dir_fd, name, O_RDONLY);
	}
	if (kept_fd == -ENOENT)
		return copy_in(store, dir_fd, name, original);
	if (kept_fd == -ELOOP || kept_fd == -EBADF)
		return (struct binary_result){ .status = BINARY_OK };
	if (kept_fd < 0)
		return failure(kept_fd);

	int is_equal = is_noted(kept_fd, original);
	if (!is_equal)
		is_equal = files_are_equal(original, kept_fd);
	if (is_equal < 0)
		return failure(is_equal);
	struct binary_result result = check_unchanged(original);
	if (result.status != BINARY_OK || !is_equal)
		return result;

	if (lock.fd || lock_take(&lock, store, LOCK_BUSY, name, LOCK_TIMEOUT_USEC) >= 0)
		store_grant(store, kept_fd, original->allowed_user);
	result.name = text_copy(name);
	return result;
}

static struct binary_result keep(struct store *store, struct original *original)
{
	uint64_t size_bytes = original->stamp.size_bytes;
	if (size_bytes > BINARY_MAX_BYTES)
		return (struct binary_result){ .status = BINARY_TOO_LARGE };

	/* The name comes from both ends of the file, where the build ID and the section table are. */
	uint8_t ends[2][BLOCK_BYTES] = { 0 };
	size_t length = MIN(size_bytes, BLOCK_BYTES);
	int r = read_original(original, ends[0], length, 0);
	if (r == 0)
		r = read_original(original, ends[1], length, size_bytes - length);
	if (r < 0)
		return failure(r);
	if (memcmp(ends[0], ELFMAG, SELFMAG) != 0)
		return (struct binary_result){ .status = BINARY_NOT_ELF };

	AUTO_CLOSE int dir_fd = store_open_folder(store, BINARIES_FOLDER);
	if (dir_fd < 0)
		return failure(dir_fd);
	for (unsigned number = 1; number <= MAX_FILES_WITH_ONE_HASH; number++) {
		AUTO_FREE char *name = binary_file_name(hash_bytes(HASH_START, ends, sizeof(ends)), size_bytes, number);
		struct binary_result result = keep_as(store, dir_fd, name, original);
		if (result.status != BINARY_OK || result.name)
			return result;
	}
	return failure(-EMLINK);
}

struct binary_result binary_copy(struct store *store, struct original *original)
{
	struct binary_result result = keep(store, original);

	/* A file that is being overwritten fails in all sorts of ways. */
	if (result.status != BINARY_OK && check_unchanged(original).status == BINARY_CHANGED_SINCE)
		return (struct binary_result){ .status = BINARY_CHANGED_SINCE };
	return result;
}

/* Another handler may have made the copy, and not synced it yet. A note shows that somebody has. */
void binary_settle(const struct store *store, const struct original *original, struct binary_result *result)
{
	if (!result->name)
		return;
	AUTO_CLOSE int dir_fd = store_open_folder(store, BINARIES_FOLDER);
	AUTO_CLOSE int fd = open_regular(dir_fd, result->name, O_RDONLY);
	if (fd >= 0 && is_noted(fd, original))
		return;

	int r = fd;
	if (r >= 0)
		r = file_sync(fd);
	if (r >= 0)
		r = file_sync(dir_fd);
	if (r < 0) {
		free(result->name);
		*result = failure(r);
		return;
	}
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	if (original->trusts_stamp)
		add_note(fd, original);
}

struct binary_result binary_store(struct store *store, int fd, const struct file_stamp *stamp, uid_t allowed_user)
{
	struct original original = { .fd = fd, .stamp = *stamp, .allowed_user = allowed_user };
	struct binary_result result = binary_copy(store, &original);
	binary_settle(store, &original, &result);
	space_catch_up(store);
	return result;
}

void binary_add_to_record(struct record *record, const char *path, struct range memory, struct binary_result *result)
{
	static const struct {
		const char *text;
		bool skip_path;
	} reasons[BINARY_FAILED + 1] = {
		[BINARY_CHANGED_WHILE_RUNNING] = { BINARY_OVERWRITTEN_TEXT, true },
		[BINARY_CHANGED_SINCE] = { "The file has changed since the crash, so it is not the one that ran",
		                           true },
		[BINARY_UNPROVED] = { "The file has no build ID, and without the process nothing else proves that it "
		                      "ran",
		                      true },
		[BINARY_NOT_THE_CORES] = { "The file does not match the core, so it is not the one that ran", true },
		[BINARY_NO_ANSWER] = { "Its filesystem did not answer", true },
		[BINARY_NO_ROOM] = { "No room above KeepFree", false },
		[BINARY_TOO_LARGE] = { "The file is larger than 8G", false },
		[BINARY_TOO_MANY] = { "Only 1,024 binaries of a crash are kept, and its stacks run through others",
		                      true },
	};

	if (result->status == BINARY_NOT_ELF)
		return;
	struct binary *binary = record_add_binary(record, path, memory);
	binary->file = TAKE(result->name, NULL);
	binary->error = text_copy_or_null(reasons[result->status].text);
	binary->skip_path = reasons[result->status].skip_path;
	if (result->status == BINARY_FAILED)
		binary->error = text_copy(strerror(-result->error));
}

int binary_open(const struct store *store, const struct binary *binary)
{
	if (is_empty(binary->file) || strchr(binary->file, '/'))
		return -ENOENT;
	AUTO_CLOSE int dir_fd = store_open_folder(store, BINARIES_FOLDER);
	if (dir_fd < 0)
		return dir_fd;
	return open_regular(dir_fd, binary->file, O_RDONLY);
}
