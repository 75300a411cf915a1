/* doctor: the config, the store and the daemon. */
#include <linux/magic.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "base/accounts.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/doctor/doctor.h"
#include "store/lock.h"
#include "store/space.h"

static void check_config(struct diagnosis *diagnosis, const struct config *config)
{
	FOREACH_N(problem, config->problems, config->problem_count)
		finding_add(diagnosis, "config", STATUS_PROBLEM, "mend it; the handler skips it meanwhile", "%s",
		            *problem);

	const char *group = config->settings.reader_group;
	if (group && account_find_group(group, &(gid_t){ 0 }) < 0)
		finding_add(diagnosis, "config", STATUS_PROBLEM, "create the group, or give its number",
		            "ReaderGroup=%s is not in /etc/group, and the handler asks no name service.", group);
	else if (config->problem_count == 0 && access(config->path, F_OK) == 0)
		finding_add(diagnosis, "config", STATUS_OK, NULL, "%s is valid.", config->path);
	else if (config->problem_count == 0)
		finding_add(diagnosis, "config", STATUS_OK, NULL, "There is no %s: the defaults hold.", config->path);
	if (config->settings.keep != KEEP_FULL)
		finding_add(diagnosis, "config", STATUS_NOTE, NULL,
		            "Keep is not full, so only a rule can lead to a whole core.");
}

static void check_room(struct diagnosis *diagnosis, const struct store *store)
{
	struct space space;
	int r = space_measure(store, &space);
	if (r < 0) {
		finding_add(diagnosis, "room", STATUS_PROBLEM, "mend the filesystem",
		            "The free space cannot be read: %s.", strerror(-r));
		return;
	}
	if (space.room_inodes == 0)
		finding_add(diagnosis, "room", STATUS_PROBLEM, "delete some files there",
		            "Only %" PRIu64 " inodes are free, and KeepFree keeps %" PRIu64 ".", space.free_inodes,
		            space.floor_inodes);
	if (space.room_bytes == UNLIMITED) {
		finding_add(diagnosis, "room", STATUS_NOTE, NULL,
		            "The filesystem gives no free space, so KeepFree cannot be kept.");
		return;
	}

	struct label room = { "no room" };
	if (space.room_bytes > 0)
		room = size_label(space.room_bytes);
	AUTO_FREE char *message =
		text_format("%s is free, which leaves %s for cores above KeepFree=%s.",
	                    size_label(space.free_bytes).text, room.text, size_label(space.floor_bytes).text);
	if (space.is_under_quota)
		text_set(&message, "Root's quota on that filesystem leaves %s for cores.", room.text);
	if (space.room_bytes < MIB && space.is_under_quota)
		finding_add(diagnosis, "room", STATUS_PROBLEM, "raise the quota, or remove some of root's files", "%s",
		            message);
	else if (space.room_bytes < MIB)
		finding_add(diagnosis, "room", STATUS_PROBLEM, "free some space, or lower KeepFree", "%s", message);
	else
		finding_add(diagnosis, "room", STATUS_OK, NULL, "%s", message);
}

static void check_filesystem(struct diagnosis *diagnosis, const struct store *store)
{
	struct statfs fs = { 0 };
	struct stat root = { 0 }, crashes = { 0 };
	fstatfs(store->crashes_fd, &fs);
	fstat(store->root_fd, &root);
	fstat(store->crashes_fd, &crashes);
	AUTO_FREE char *own = text_format("chown -R root: %s; chmod -R go-w %s", store->path, store->path);

	if (fs.f_flags & ST_RDONLY)
		finding_add(diagnosis, "store", STATUS_PROBLEM,
		            "remount it, or change Directory=", "%s is on a read-only filesystem.", store->path);
	else if (fs.f_files > 0 && fs.f_ffree < 16)
		finding_add(diagnosis, "store", STATUS_PROBLEM, "delete some files there",
		            "The filesystem of %s is out of inodes.", store->path);
	else if (crashes.st_uid != 0 || root.st_uid != 0 || ((root.st_mode | crashes.st_mode) & (S_IWGRP | S_IWOTH)))
		finding_add(diagnosis, "store", STATUS_PROBLEM, own, "Users other than root can write to %s.",
		            store->path);
	else
		finding_add(diagnosis, "store", STATUS_OK, NULL, "%s is root's, and can be written.", store->path);

	if (fs.f_type == TMPFS_MAGIC || (uint32_t)fs.f_type == RAMFS_MAGIC)
		finding_add(diagnosis, "store", STATUS_NOTE, NULL,
		            "The store is in memory: cores take RAM, and are lost at a reboot.");
	if (fgetxattr(store->crashes_fd, "system.posix_acl_access", NULL, 0) < 0 && errno == EOPNOTSUPP)
		finding_add(diagnosis, "store", STATUS_NOTE, NULL,
		            "The filesystem has no ACLs, so only root can read crashes.");
}

/* Only a file that is really made shows what a server takes root for. */
static int try_writing(const struct store *store)
{
	AUTO_FREE char *name = text_format(".doctor-%d", getpid());
	AUTO_CLOSE int fd = open_at(store->crashes_fd, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
	if (fd < 0)
		return fd;
	struct stat file;
	int r = 0;
	if (fstat(fd, &file) >= 0 && file.st_uid != 0)
		r = -EPERM;
	fd_close(&fd);
	unlinkat(store->crashes_fd, name, 0);
	return r;
}

static void check_store(struct diagnosis *diagnosis, const struct config *config)
{
	AUTO(store_close) struct store store = STORE_NONE;
	int r = store_open_or_parent(&store, &config->settings);
	if (r >= 0 && geteuid() == 0 && !store.is_local) {
		int written = try_writing(&store);
		if (written == -EACCES || written == -EPERM)
			r = written;
	}
	if (r < 0) {
		AUTO_FREE char *explanation = store_explain_failure(&config->settings, r);
		finding_add(diagnosis, "store", STATUS_PROBLEM, store_remedy(&config->settings, r),
		            "Nothing can be saved: %s.", explanation);
		return;
	}

	if (store.root_fd < 0)
		finding_add(diagnosis, "store", STATUS_OK, NULL, "%s will be made at the first crash.",
		            config->settings.directory);
	else
		check_filesystem(diagnosis, &store);
	check_room(diagnosis, &store);
}

int daemon_is_running(const struct config *config)
{
	AUTO(store_close) struct store store = STORE_NONE;
	int r = store_open(&store, &config->settings, STORE_READ);
	if (r >= 0) {
		store.lock_fd = open_regular(store.root_fd, LOCK_FILE, O_RDWR);
		r = store.lock_fd;
	}
	if (r == -EACCES)
		return r;
	if (r < 0)
		return 0;
	return lock_take(&(struct lock){ 0 }, &store, LOCK_DAEMON, "", 0) == -EAGAIN;
}

static void check_daemon(struct diagnosis *diagnosis, const struct config *config)
{
	const char *start = "start corecatchd, or run corecatchd --once from cron";
	if (access("/run/systemd/system", F_OK) == 0)
		start = "systemctl start corecatchd";

	int running = daemon_is_running(config);
	if (running < 0)
		finding_add(diagnosis, "daemon", STATUS_NOTE, NULL, "Only root can tell whether corecatchd runs.");
	else if (running)
		finding_add(diagnosis, "daemon", STATUS_OK, NULL, "corecatchd is running.");
	else
		finding_add(diagnosis, "daemon", STATUS_PROBLEM, start,
		            "corecatchd is not running: cores are captured, but not traced, compressed or pruned.");
}

void doctor_store(struct diagnosis *diagnosis, const struct config *config)
{
	check_config(diagnosis, config);
	check_store(diagnosis, config);
	check_daemon(diagnosis, config);
	doctor_sentry(diagnosis, config);
}
