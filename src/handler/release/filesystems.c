/* A filesystem has to be of a known kind, and has to stay mounted when the process has gone. */
#include "handler/release/filesystems.h"

#include <libgen.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <mntent.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "base/io.h"

#define BCACHEFS_MAGIC 0xca451a4e

static bool is_known_kind(uint32_t magic)
{
	static const uint32_t known[] = {
		EXT4_SUPER_MAGIC,      XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,     ZFS_MAGIC,
		BCACHEFS_MAGIC,        TMPFS_MAGIC,     RAMFS_MAGIC,       EROFS_SUPER_MAGIC_V1, SQUASHFS_MAGIC,
		OVERLAYFS_SUPER_MAGIC,
	};

	FOREACH(kind, known)
		if (*kind == magic)
			return true;
	return false;
}

/* With index=on, the kernel refuses to mount an upper folder that an earlier mount still uses. */
static bool overlay_can_be_mounted_twice(const struct process *process, uint64_t mount_id)
{
	AUTO_FILE FILE *mountinfo = file_open(process->dir_fd, "mountinfo");
	AUTO(mount_line_free) struct mount_line line = { 0 };
	while (mount_line_next(mountinfo, &line)) {
		if (line.id != mount_id)
			continue;
		if (!strstr(line.options, ",upperdir=") || strstr(line.options, ",index=off"))
			return true;
		/* The table names the option only where it differs from the module's default. */
		AUTO_FREE char *by_default = read_line_at(AT_FDCWD, "/sys/module/overlay/parameters/index");
		return !strstr(line.options, ",index=on") && !streq(by_default, "Y");
	}
	return false;
}

static bool is_lasting_folder(const char *folder)
{
	static const char *const standard[] = { "/",        "/usr",     "/usr/local", "/opt",      "/srv",
		                                "/home",    "/tmp",     "/run",       "/var",      "/var/lib",
		                                "/var/log", "/var/tmp", "/dev/shm",   "/nix/store" };

	FOREACH(known, standard)
		if (streq(folder, *known))
			return true;

	AUTO_FILE FILE *table = file_open(AT_FDCWD, "/etc/fstab");
	char buffer[4 * KIB];
	struct mntent entry;
	while (table && getmntent_r(table, &entry, buffer, sizeof(buffer)))
		if (streq(entry.mnt_dir, folder) && !hasmntopt(&entry, MNTOPT_NOAUTO))
			return true;
	return false;
}

/*
 * A mount that our own table lacks is of another namespace. It ends with that, and nobody unmounts it. Its filesystem
 * stays in use though, so that has to be a lasting one, or else a container's, which its runtime mounts again.
 */
static bool stays_mounted(const struct process *process, const struct statx *file)
{
	bool is_device_lasting = false;
	AUTO_FILE FILE *mountinfo = file_open(AT_FDCWD, "/proc/self/mountinfo");
	AUTO(mount_line_free) struct mount_line line = { 0 };
	while (mount_line_next(mountinfo, &line)) {
		if (line.id == file->stx_mnt_id)
			return is_lasting_folder(line.folder);
		if (line.device == makedev(file->stx_dev_major, file->stx_dev_minor) && is_lasting_folder(line.folder))
			is_device_lasting = true;
	}

	struct statx our_root, its_root;
	if (statx(AT_FDCWD, "/", 0, STATX_INO, &our_root) < 0 ||
	    statx(process->dir_fd, "root", AT_STATX_DONT_SYNC, STATX_INO, &its_root) < 0)
		return false;
	bool has_own_root = its_root.stx_ino != our_root.stx_ino || its_root.stx_dev_major != our_root.stx_dev_major ||
	                    its_root.stx_dev_minor != our_root.stx_dev_minor;
	bool is_on_its_root = its_root.stx_mnt_id == file->stx_mnt_id;
	return is_device_lasting || has_own_root || is_on_its_root;
}

enum hold_reason filesystem_check(const struct process *process, int fd, const struct statx *file)
{
	struct statfs filesystem;
	if (fstatfs(fd, &filesystem) < 0 || !is_known_kind(filesystem.f_type) || !(file->stx_mask & STATX_MNT_ID))
		return HOLD_UNKNOWN_FILESYSTEM;

	struct statx root;
	if (statx(AT_FDCWD, "/", 0, STATX_MNT_ID, &root) >= 0 && root.stx_mnt_id == file->stx_mnt_id)
		return HOLD_NONE;
	if (filesystem.f_type == OVERLAYFS_SUPER_MAGIC && !overlay_can_be_mounted_twice(process, file->stx_mnt_id))
		return HOLD_INDEXED_OVERLAY;
	if (!stays_mounted(process, file))
		return HOLD_PASSING_MOUNT;
	return HOLD_NONE;
}

bool filesystems_have_huge_tmpfs(const struct process *process)
{
	/* This setting is for memfds and shared anonymous memory. The choice is the word in brackets. */
	AUTO_FREE char *setting = read_line_at(AT_FDCWD, "/sys/kernel/mm/transparent_hugepage/shmem_enabled");
	const char *choice = strchr(setting ?: "[never]", '[') ?: "";
	if (text_after(choice, "[deny]"))
		return false;
	if (!text_after(choice, "[never]") && !text_after(choice, "[advise]"))
		return true;

	AUTO_FILE FILE *mountinfo = file_open(process->dir_fd, "mountinfo");
	AUTO(mount_line_free) struct mount_line line = { 0 };
	while (mount_line_next(mountinfo, &line))
		if (streq(line.type, "tmpfs") &&
		    (strstr(line.options, ",huge=always") || strstr(line.options, ",huge=within_size")))
			return true;
	return false;
}

/* With RESOLVE_CACHED the kernel asks no server. Before Linux 5.12 a plain lookup has to do. */
static int open_without_waiting(const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_CACHED };
	int fd = syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
	if (fd < 0 && errno == EINVAL)
		return open_at(AT_FDCWD, path, O_PATH, 0);
	return fd;
}

struct store_place store_place_find(const struct settings *settings)
{
	struct store_place place = { .keep_free = settings->keep_free, .total_blocks = UNKNOWN };
	AUTO_FREE char *parent = text_copy(settings->directory);
	AUTO_CLOSE int fd = open_without_waiting(settings->directory);
	if (fd < 0)
		fd = open_without_waiting(dirname(parent));
	struct statx folder;
	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &folder) < 0)
		return place;

	AUTO(mounts_close) struct mounts mounts;
	mounts_open(&mounts, file_open(AT_FDCWD, "/proc/self/mountinfo"));
	struct statfs filesystem = { 0 };
	if (mounts_find(&mounts, makedev(folder.stx_dev_major, folder.stx_dev_minor)) != FILESYSTEM_REMOTE)
		fstatfs(fd, &filesystem);
	place.total_blocks = filesystem.f_blocks;
	place.is_in_memory = filesystem.f_type == TMPFS_MAGIC || filesystem.f_type == RAMFS_MAGIC;
	return place;
}
