/* The store's folders, and who may read its files. */
#include "store/store.h"

#include <acl/libacl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/accounts.h"
#include "base/io.h"
#include "base/text.h"
#include "process/mounts.h"

#define MAX_STATE_BYTES (8 * MIB)
#define DEFAULT_MAX_DIRTY_BYTES (256 * MIB)
#define NO_GROUP ((gid_t)-1)
/* XFS sets aside a block for each level that the file's extent tree could ever have. */
#define XFS_OVERHEAD_BLOCKS 10
/* ZFS shows a change once its transaction group is on disk. It starts one every five seconds (zfs_txg_timeout). */
#define ZFS_LAG_USEC (6 * SEC)

static int open_folder(int dir_fd, const char *name, int flags, bool create)
{
	int fd = open_at(dir_fd, name, O_RDONLY | O_DIRECTORY | flags, 0);
	if (fd != -ENOENT || !create)
		return fd;

	bool made = mkdirat(dir_fd, name, 0755) >= 0;
	if (!made && errno != EEXIST)
		return last_error();
	fd = open_at(dir_fd, name, O_RDONLY | O_DIRECTORY | flags, 0);
	if (fd >= 0 && made)
		fchmod(fd, 0755); /* whatever the umask */
	return fd;
}

/* Whoever owns a folder can swap what is in it, or have new files inherit an ACL of their choice. */
static int open_own_folder(const struct store *store, const char *name, bool writing)
{
	AUTO_CLOSE int fd = open_folder(store->root_fd, name, O_NOFOLLOW, writing);
	struct stat st;
	if (fd < 0)
		return fd;
	if (fstat(fd, &st) < 0)
		return last_error();
	if (writing && st.st_uid != 0 && st.st_uid != geteuid())
		return -EPERM;
	return TAKE(fd, -1);
}

int store_open_folder(const struct store *store, const char *name)
{
	return open_own_folder(store, name, store->lock_fd >= 0);
}

static int learn_filesystem(struct store *store)
{
	struct statfs fs;
	if (TEMP_FAILURE_RETRY(fstatfs(store->crashes_fd, &fs)) < 0)
		return last_error();
	uint32_t type = fs.f_type;
	store->is_in_memory = type == TMPFS_MAGIC || type == RAMFS_MAGIC;
	store->is_local = store->is_in_memory || type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC ||
	                  type == BTRFS_SUPER_MAGIC || type == ZFS_MAGIC || type == F2FS_SUPER_MAGIC ||
	                  type == OVERLAYFS_SUPER_MAGIC;
	/* A server may have ZFS behind it. */
	if (type == ZFS_MAGIC || !store->is_local)
		store->lag_usec = ZFS_LAG_USEC;
	store->reports_space_late = type == BTRFS_SUPER_MAGIC || store->lag_usec > 0;
	if (fs.f_type == XFS_SUPER_MAGIC)
		store->extent_overhead_bytes = XFS_OVERHEAD_BLOCKS * fs.f_bsize;
	return 0;
}

int store_open(struct store *ret, const struct settings *settings, enum store_mode mode)
{
	AUTO(store_close) struct store store = STORE_NONE;
	store.path = text_copy(settings->directory);
	for (size_t length = strlen(store.path); length > 1 && store.path[length - 1] == '/';)
		store.path[--length] = '\0';
	store.keep_free = settings->keep_free;
	store.max_dirty_bytes = DEFAULT_MAX_DIRTY_BYTES;
	store.reader_gid = NO_GROUP;
	if (settings->reader_group)
		account_find_group(settings->reader_group, &store.reader_gid);

	/* The path itself is the administrator's, and may be a link. Nothing below it may. */
	store.root_fd = open_folder(AT_FDCWD, store.path, 0, mode == STORE_WRITE);
	if (store.root_fd < 0)
		return store.root_fd;
	store.crashes_fd = open_own_folder(&store, CRASHES_FOLDER, mode == STORE_WRITE);
	if (store.crashes_fd < 0)
		return store.crashes_fd;

	/* Mode 0600: whoever can open this file can hold its locks. */
	if (mode == STORE_WRITE) {
		store.lock_fd = open_regular(store.root_fd, LOCK_FILE, O_RDWR | O_CREAT);
		if (store.lock_fd < 0)
			return store.lock_fd;
	}

	int r = learn_filesystem(&store);
	if (r < 0)
		return r;
	*ret = TAKE(store, STORE_NONE);
	return 0;
}

int store_open_or_parent(struct store *store, const struct settings *settings)
{
	int r = store_open(store, settings, STORE_READ);
	if (r != -ENOENT)
		return r;

	AUTO_FREE char *path = text_copy(settings->directory);
	const char *folder = path;
	if (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
		folder = dirname(path);
	store->keep_free = settings->keep_free;
	store->crashes_fd = open_at(AT_FDCWD, folder, O_PATH | O_DIRECTORY, 0);
	return MIN(store->crashes_fd, 0);
}

void store_close(struct store *store)
{
	free(store->path);
	fd_close(&store->root_fd);
	fd_close(&store->crashes_fd);
	fd_close(&store->lock_fd);
	*store = STORE_NONE;
}

/* An NFS server takes root for "nobody" unless it is told otherwise. That user is refused, or owns what root makes. */
static bool root_is_squashed(const struct settings *settings, int error)
{
	AUTO_FREE char *path = text_copy(settings->directory);
	struct statfs fs;
	if (geteuid() != 0 || (error != -EACCES && error != -EPERM))
		return false;
	return (statfs(path, &fs) >= 0 || statfs(dirname(path), &fs) >= 0) && fs.f_type == NFS_SUPER_MAGIC;
}

static bool is_tampered_with(int error)
{
	return error == -EPERM || error == -ELOOP || error == -ENOTDIR || error == -EBADF;
}

char *store_explain_failure(const struct settings *settings, int error)
{
	const char *path = settings->directory;
	AUTO_FREE char *target = read_link_at(AT_FDCWD, path);

	if (error == -ENOENT && target)
		return text_format("the store %s is a link to %s, which does not exist", path, target);
	if (error == -ENOENT)
		return text_format("the store %s is missing, and its parent folder does not exist", path);
	if (root_is_squashed(settings, error))
		return text_format("the store %s is on NFS, whose server takes root for another user (root_squash)",
		                   path);
	if (is_tampered_with(error))
		return text_format("the store %s holds a link, a stray file or a folder that root does not own (%s)",
		                   path, strerror(-error));
	return text_format("the store %s cannot be used: %s", path, strerror(-error));
}

const char *store_remedy(const struct settings *settings, int error)
{
	AUTO_FREE char *target = read_link_at(AT_FDCWD, settings->directory);

	if (error == -ENOENT && target)
		return "mount or create that";
	if (error == -ENOENT)
		return "mount or create that, or change Directory=";
	if (root_is_squashed(settings, error))
		return "export it with no_root_squash, or change Directory=";
	if (is_tampered_with(error))
		return "remove it, or change Directory=";
	if (error == -EACCES)
		return "run this as root";
	return "mend its filesystem, or change Directory=";
}

char *store_explain(const struct settings *settings, int error)
{
	char *text = store_explain_failure(settings, error);
	text_append(&text, "; %s", store_remedy(settings, error));
	return text;
}

/* NULL if it has none. */
static acl_entry_t acl_find(acl_t acl, acl_tag_t tag, id_t id)
{
	acl_entry_t entry;
	for (int which = ACL_FIRST_ENTRY; acl_get_entry(acl, which, &entry) > 0; which = ACL_NEXT_ENTRY) {
		acl_tag_t entry_tag;
		if (acl_get_tag_type(entry, &entry_tag) < 0 || entry_tag != tag)
			continue;
		id_t *entry_id = must(acl_get_qualifier(entry));
		bool is_match = *entry_id == id;
		acl_free(entry_id);
		if (is_match)
			return entry;
	}
	return NULL;
}

static bool acl_add_reader(acl_t *acl, acl_tag_t tag, id_t id)
{
	acl_entry_t entry;
	acl_permset_t rights;
	return id != (id_t)-1 && !acl_find(*acl, tag, id) && acl_create_entry(acl, &entry) >= 0 &&
	       acl_set_tag_type(entry, tag) >= 0 && acl_set_qualifier(entry, &id) >= 0 &&
	       acl_get_permset(entry, &rights) >= 0 && acl_add_perm(rights, ACL_READ) >= 0;
}

int store_grant(const struct store *store, int fd, uid_t allowed_user)
{
	if (allowed_user == 0)
		allowed_user = NO_USER;
	if (allowed_user == NO_USER && store->reader_gid == NO_GROUP)
		return 0;

	acl_t acl = acl_get_fd(fd);
	if (!acl)
		return last_error();
	bool changed = acl_add_reader(&acl, ACL_USER, allowed_user);
	changed |= acl_add_reader(&acl, ACL_GROUP, store->reader_gid);
	int r = 0;
	if (changed && (acl_calc_mask(&acl) < 0 || acl_set_fd(fd, acl) < 0))
		r = last_error();
	acl_free(acl);
	return r;
}

int store_revoke(int dir_fd, const char *name, uid_t allowed_user)
{
	AUTO_CLOSE int fd = open_regular(dir_fd, name, O_RDONLY);
	if (fd == -ENOENT)
		return 0;
	if (fd < 0)
		return fd;
	acl_t acl = acl_get_fd(fd);
	if (!acl && errno == EOPNOTSUPP)
		return 0;
	if (!acl)
		return last_error();

	acl_entry_t entry = acl_find(acl, ACL_USER, allowed_user);
	int r = 0;
	if (entry && (acl_delete_entry(acl, entry) < 0 || acl_set_fd(fd, acl) < 0))
		r = last_error();
	acl_free(acl);
	return r;
}

int store_create_file(const struct store *store, int dir_fd, const char *name, uid_t allowed_user)
{
	int fd = open_at(dir_fd, name, O_RDWR | O_CREAT | O_EXCL, 0640);
	if (fd == -EEXIST && unlinkat(dir_fd, name, 0) >= 0)
		fd = open_at(dir_fd, name, O_RDWR | O_CREAT | O_EXCL, 0640);

	/* Should either fail, fewer can read the file, which is no reason to lose it. */
	if (fd >= 0) {
		fchmod(fd, 0640);
		store_grant(store, fd, allowed_user);
	}
	return fd;
}

int store_replace_file(const struct store *store, int dir_fd, const char *name, const char *text, uid_t allowed_user,
                       enum durability durability)
{
	AUTO_FREE char *partial = partial_name(name);
	AUTO_CLOSE int fd = store_create_file(store, dir_fd, partial, allowed_user);
	if (fd < 0)
		return fd;

	int r = write_all(fd, text, strlen(text));
	if (r >= 0 && durability == SAVE_DURABLY)
		r = file_sync(fd);
	if (r >= 0 && renameat(dir_fd, partial, dir_fd, name) < 0)
		r = last_error();
	if (r < 0) {
		unlinkat(dir_fd, partial, 0);
		return r;
	}
	if (durability == SAVE_DURABLY)
		return file_sync(dir_fd);
	return 0;
}

json_t *store_read_state(const struct store *store, const char *name)
{
	json_t *state = NULL;
	AUTO_CLOSE int fd = open_regular(store->root_fd, name, O_RDONLY);
	if (fd < 0 || object_read(fd, MAX_STATE_BYTES, &state) < 0)
		return must(json_object());
	return state;
}
