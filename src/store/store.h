/*
 * The store is a folder of files, and is all that the handler, the daemon and the commands share. It is opened once,
 * and used through *at() calls that follow no link.
 *
 * Any of these programs may be killed at any point. So a file has its final name only once it is whole, a record is
 * replaced by renaming, and every lock lapses with its holder (lock.h). A crash's first record is written before its
 * other files, which lets the daemon clear up after a dead handler.
 */
#pragma once

#include "base/json.h"
#include "base/ledger.h"
#include "config/settings.h"
#include "store/names.h"

/* A handle belongs to one process: its locks would be shared with a forked child. */
struct store {
	char *path;
	int root_fd, crashes_fd, lock_fd;
	gid_t reader_gid;
	struct disk_size keep_free;
	bool is_scratch; /* it lasts for one command, and has only a process of that command's caller */

	uint64_t max_dirty_bytes; /* that one writer leaves in the page cache */

	/* The filesystem's habits. */
	bool is_local; /* one of the common ones, which no other machine can have mounted */
	bool is_in_memory;
	bool reports_space_late;        /* btrfs and ZFS: the figures lag behind what was written and removed */
	uint64_t lag_usec;              /* ZFS: by so much, however it is synced */
	uint64_t extent_overhead_bytes; /* XFS: set aside for each separate write, until it reaches the disk */

	/* This handle's part of the free space; see space.h. */
	struct claim claim;
	uint64_t unseen_bytes; /* of the claim: admitted, but not yet shown as used by the filesystem */
	bool space_lock_is_stuck;
};

#define STORE_NONE ((struct store){ .root_fd = -1, .crashes_fd = -1, .lock_fd = -1 })

enum durability {
	SAVE_QUICKLY,
	SAVE_DURABLY
};

enum store_mode {
	STORE_READ,
	STORE_WRITE, /* makes what is missing, but not the parents, which may be a mount that is absent */
};

int store_open(struct store *ret, const struct settings *settings, enum store_mode mode);
/* For figures alone. If the store is yet to be made, root_fd is -1, and the folder that will hold it stands in. */
int store_open_or_parent(struct store *store, const struct settings *settings);
void store_close(struct store *store);
/* What a failure of store_open() means, and what to do about it. */
char *store_explain_failure(const struct settings *settings, int error);
const char *store_remedy(const struct settings *settings, int error);
/* Both, as a clause of a message. */
char *store_explain(const struct settings *settings, int error);

/* Opens one of the store's folders, and makes it if the store was opened for writing. */
int store_open_folder(const struct store *store, const char *name);
/* A new file of mode 0640, in place of any that has this name, which that user and ReaderGroup may read. */
int store_create_file(const struct store *store, int dir_fd, const char *name, uid_t allowed_user);
/* Writes such a file under another name, and renames it. The caller keeps other writers away. */
int store_replace_file(const struct store *store, int dir_fd, const char *name, const char *text, uid_t allowed_user,
                       enum durability durability);
/* One of the JSON files at the top of the store that can be done without. Empty if it cannot be read. */
json_t *store_read_state(const struct store *store, const char *name);
/* Adds to those who may read a file. -EOPNOTSUPP on a filesystem without ACLs. */
int store_grant(const struct store *store, int fd, uid_t allowed_user);
/* Takes one from them. A file that is missing is no error. */
int store_revoke(int dir_fd, const char *name, uid_t allowed_user);
