/*
 * Binaries by path. The paths are the crashed process's choice, and may be those of a container. So each
 * is opened as the user who crashed, and counts only if it starts with the very page that the core has.
 */
#include "archive/adopt.h"

#include <grp.h>
#include <sys/fsuid.h>

#include "archive/binaries.h"
#include "base/io.h"
#include "base/text.h"
#include "process/maps.h"

#define NOBODY 65534

static int open_as_crashed_user(const json_t *record, const char *path)
{
	uid_t uid = object_number(record, "uid", NOBODY);
	gid_t gid = object_number(record, "gid", NOBODY);
	if (geteuid() != 0 || uid == 0)
		return open_plain_file(AT_FDCWD, path);

	/* Root's groups would count for the user, and root can do without them for good. */
	if (getgroups(0, NULL) > 0 && setgroups(0, NULL) < 0)
		return last_error();

	/* These calls never report a failure. An id of -1 changes nothing, and gives the current one. */
	uid_t old_uid = setfsuid(uid);
	gid_t old_gid = setfsgid(gid);
	bool is_user = (uid_t)setfsuid(-1) == uid && (gid_t)setfsgid(-1) == gid;
	int fd = is_user ? open_plain_file(AT_FDCWD, path) : -EPERM;
	setfsgid(old_gid);
	setfsuid(old_uid);
	return fd;
}

int adopt_open(const json_t *record, const struct core_view *view, const struct core_file *file)
{
	uint8_t in_core[BLOCK_BYTES], on_disk[BLOCK_BYTES] = { 0 };
	if (source_read(view->memory, in_core, sizeof(in_core), file->memory.start) < 0 ||
	    memcmp(in_core, ELFMAG, SELFMAG) != 0)
		return -ENOEXEC;

	AUTO_FREE char *path = path_strip_deleted(text_copy(file->path));
	AUTO_CLOSE int fd = *path == '/' ? open_as_crashed_user(record, path) : -ENOENT;
	ssize_t n = fd < 0 ? fd : pread_full(fd, on_disk, sizeof(on_disk), 0);
	if (n < 0)
		return n;
	return memcmp(in_core, on_disk, sizeof(in_core)) == 0 ? TAKE(fd, -1) : -ESTALE;
}

int adopt_open_entry(const struct store *store, const json_t *record, const struct core_view *view, const json_t *entry)
{
	int fd = binary_open(store, entry);
	bool may_hang = object_is(entry, "error", strerror(ETIMEDOUT));
	const struct core_file *file =
		fd < 0 && !may_hang ? core_notes_find_file(&view->notes, binary_memory(entry).start) : NULL;
	return file ? adopt_open(record, view, file) : fd;
}

void adopt_binaries(struct store *store, json_t *record, const struct core_view *view)
{
	json_object_set_new(record, "binaries", json_array());
	object_set_flag(record, "binaries_by_path", true);

	FOREACH_N(file, view->notes.files, view->notes.file_count) {
		if (json_array_size(json_object_get(record, "binaries")) == MAPS_MAX_BINARIES)
			break;
		AUTO_CLOSE int fd = adopt_open(record, view, file);
		AUTO_FREE char *path = path_strip_deleted(text_copy(file->path));
		binaries_keep(store, record, fd, path, file->memory);
	}
}
