/*
 * Binaries by path. The paths are the crashed process's choice, and may be those of a container, so each is opened as
 * the user who crashed. A file counts as the one that ran only if it starts with the very page that the core has, that
 * page holds a build ID, and the file has not been written since the crash arrived. Without a build ID, two builds can
 * start with the same page.
 */
#include "store/by_path.h"

#include <grp.h>
#include <linux/openat2.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

#include "base/io.h"

#define NOBODY 65534

struct found_file {
	int fd;
	struct file_stamp stamp;
};

static void found_file_close(struct found_file *file)
{
	fd_close(&file->fd);
}

int open_as_crashed_user(const struct record *record, const char *path)
{
	uid_t uid = known_or(record->uid, NOBODY);
	gid_t gid = known_or(record->gid, NOBODY);
	if (*path != '/')
		return -ENOENT;
	if (geteuid() != 0 || uid == 0)
		return open_plain_file(AT_FDCWD, path);

	/* Root's groups would count for the user, and root can do without them for good. */
	if (getgroups(0, NULL) > 0 && setgroups(0, NULL) < 0)
		return last_error();

	/* These calls never report a failure. An id of -1 changes nothing, and gives the current one. */
	uid_t old_uid = setfsuid(uid);
	gid_t old_gid = setfsgid(gid);
	int fd = -EPERM;
	if ((uid_t)setfsuid(-1) == uid && (gid_t)setfsgid(-1) == gid)
		fd = open_plain_file(AT_FDCWD, path);
	setfsgid(old_gid);
	setfsuid(old_uid);
	return fd;
}

static struct binary_result find_file(const struct record *record, const struct core_view *view,
                                      const struct named_range *file, struct found_file *ret)
{
	struct first_page in_core;
	uint8_t on_disk[BLOCK_BYTES] = { 0 };
	if (!first_page_ask(view->reader, file->memory.start, &in_core))
		return (struct binary_result){ .status = BINARY_UNPROVED };

	AUTO_FREE char *path = path_strip_deleted(text_copy(file->name));
	ret->fd = open_as_crashed_user(record, path);
	ssize_t r = ret->fd;
	if (r >= 0)
		r = file_stamp_take(ret->fd, &ret->stamp);
	if (r >= 0)
		r = pread_full(ret->fd, on_disk, sizeof(on_disk), 0);
	if (r < 0)
		return (struct binary_result){ .status = BINARY_FAILED, .error = r };

	uint64_t written_usec = MIN(ret->stamp.modified_nsec, ret->stamp.changed_nsec) / 1000;
	uint64_t arrived_usec = MAX(known_or(record->received_usec, 0), record_time(record));
	if (memcmp(in_core.bytes, on_disk, sizeof(on_disk)) != 0 || written_usec > arrived_usec)
		return (struct binary_result){ .status = BINARY_CHANGED_SINCE };
	if (range_bytes(in_core.build_id) == 0)
		return (struct binary_result){ .status = BINARY_UNPROVED };
	return (struct binary_result){ .status = BINARY_OK };
}

int binary_open_or_find(const struct store *store, const struct record *record, const struct core_view *view,
                        const struct binary *binary)
{
	int fd = binary_open(store, binary);
	if (fd >= 0 || binary->skip_path)
		return fd;

	const struct named_range *file = named_ranges_find(&view->files, binary->memory.start);
	AUTO(found_file_close) struct found_file found = { .fd = -1 };
	if (!file || find_file(record, view, file, &found).status != BINARY_OK)
		return fd;
	return TAKE(found.fd, -1);
}

/* Marks each of the notes' files as BINARY_OK if it is to be kept, or says why not. */
static struct binary_result *choose_files(const struct core_view *view)
{
	AUTO(ranges_free) struct ranges files = { 0 };
	FOREACH_N(file, view->files.items, view->files.count)
		*APPEND(files.items, files.count) = file->memory;
	AUTO_FREE size_t *order = files_rank(view->reader, (struct request){ 0 }, &files);

	struct binary_result *results = must(calloc(files.count + 1, sizeof(*results)));
	size_t count = 0;
	FOREACH_N(index, order, files.count) {
		struct first_page page;
		bool is_program = range_has(files.items[*index], view->facts.summary.entry_address);
		if (count == MODULES_MAX ||
		    (!is_program && !first_page_ask(view->reader, files.items[*index].start, &page)))
			results[*index].status = BINARY_NOT_ELF;
		else if (++count > BINARIES_MAX)
			results[*index].status = BINARY_TOO_MANY;
	}
	return results;
}

/* Once the reader has failed, the results are not to be believed. The record then stays without any. */
static void add_all(struct record *record, const struct core_view *view, struct binary_result *results)
{
	if (view->reader->failure) {
		FOREACH_N(result, results, view->files.count)
			free(result->name);
		return;
	}

	record->binaries.is_present = true;
	record->binaries_by_path = true;
	for (size_t i = 0; i < view->files.count; i++) {
		AUTO_FREE char *path = path_strip_deleted(text_copy(view->files.items[i].name));
		binary_add_to_record(record, path, view->files.items[i].memory, &results[i]);
	}
}

/* Where a core lacks a program's first page, only the place of its first instruction can be compared. */
static bool starts_where_core_does(int fd, const struct core_view *view, const struct named_range *file)
{
	uint64_t entry = view->facts.summary.entry_address;
	AUTO(reader_close) struct reader packer = PACKER_NEW;
	struct binary_facts facts;
	return range_has(file->memory, entry) && binary_facts_ask(&packer, fd, false, &facts) &&
	       facts.entry_offset == entry - file->memory.start;
}

/* Stripping changes a file's first page, but not its build ID. */
bool binary_matches_core(int fd, const struct core_view *view, uint64_t address)
{
	const struct named_range *file = named_ranges_find(&view->files, address);
	struct first_page in_core;
	uint8_t on_disk[BLOCK_BYTES] = { 0 };
	if (!file || pread_full(fd, on_disk, sizeof(on_disk), 0) < 0)
		return false;
	if (!first_page_ask(view->reader, file->memory.start, &in_core))
		return starts_where_core_does(fd, view, file);

	struct range compared = in_core.build_id;
	if (range_bytes(compared) == 0)
		compared = (struct range){ .end = BLOCK_BYTES };
	return memcmp(in_core.bytes + compared.start, on_disk + compared.start, range_bytes(compared)) == 0;
}

/* Links below the folder are followed as if it were /. */
static int open_in_sysroot(int sysroot_fd, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
	AUTO_CLOSE int fd = syscall(SYS_openat2, sysroot_fd, path, &how, sizeof(how));
	struct stat file;
	if (fd < 0 || fstat(fd, &file) < 0)
		return last_error();
	if (!S_ISREG(file.st_mode))
		return -EBADF;
	return reopen(fd, O_RDONLY);
}

static struct binary_result keep_given(struct store *store, const struct core_view *view,
                                       const struct named_range *file, struct given_binaries given)
{
	/* A bundle has a deleted file under the very name that the notes give it. */
	AUTO_FREE char *path = path_strip_deleted(text_copy(file->name));
	bool is_given_exe = given.exe_fd >= 0 && range_has(file->memory, view->facts.summary.entry_address);
	AUTO_CLOSE int fd = -1;
	if (is_given_exe)
		fd = reopen(given.exe_fd, O_RDONLY);
	else
		fd = open_in_sysroot(given.sysroot_fd, file->name);
	if (fd == -ENOENT)
		fd = open_in_sysroot(given.sysroot_fd, path);

	struct file_stamp stamp;
	struct first_page page;
	int r = fd;
	if (r >= 0)
		r = file_stamp_take(fd, &stamp);
	if (r < 0)
		return (struct binary_result){ .status = BINARY_FAILED, .error = r };
	if (!binary_matches_core(fd, view, file->memory.start))
		return (struct binary_result){ .status = BINARY_NOT_THE_CORES };
	if (!is_given_exe && !given.vouches &&
	    (!first_page_ask(view->reader, file->memory.start, &page) || range_bytes(page.build_id) == 0))
		return (struct binary_result){ .status = BINARY_UNPROVED };
	return binary_store(store, fd, &stamp, NO_USER);
}

void binaries_keep_given(struct store *store, struct record *record, const struct core_view *view,
                         struct given_binaries given)
{
	AUTO_FREE struct binary_result *results = choose_files(view);
	for (size_t i = 0; i < view->files.count; i++)
		if (results[i].status == BINARY_OK)
			results[i] = keep_given(store, view, &view->files.items[i], given);
	add_all(record, view, results);

	FOREACH_N(path, given.debug_files.items, MIN(given.debug_files.count, (size_t)MODULES_MAX)) {
		AUTO_CLOSE int fd = open_in_sysroot(given.sysroot_fd, *path);
		struct file_stamp stamp;
		if (fd < 0 || file_stamp_take(fd, &stamp) < 0)
			continue;
		struct binary_result result = binary_store(store, fd, &stamp, NO_USER);
		if (result.name)
			record_add_debug_file(record, *path)->file = result.name;
	}
}

void binaries_list_by_path(struct record *record, const struct core_view *view)
{
	AUTO_FREE struct binary_result *results = choose_files(view);
	add_all(record, view, results);
}

void binaries_keep_by_path(struct store *store, struct record *record, const struct core_view *view)
{
	AUTO_FREE struct binary_result *results = choose_files(view);
	for (size_t i = 0; i < view->files.count; i++) {
		AUTO(found_file_close) struct found_file found = { .fd = -1 };
		if (results[i].status == BINARY_OK)
			results[i] = find_file(record, view, &view->files.items[i], &found);
		if (results[i].status == BINARY_OK)
			results[i] = binary_store(store, found.fd, &found.stamp, record_allowed_user(record));
	}
	add_all(record, view, results);
}
