/* What kind of filesystem a device number stands for. */
#include "process/mounts.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "base/text.h"

void mount_line_free(struct mount_line *line)
{
	free(line->text);
}

bool mount_line_next(FILE *mountinfo, struct mount_line *line)
{
	free(TAKE(line->text, NULL));
	if (!mountinfo || getline(&line->text, &(size_t){ 0 }, mountinfo) <= 0)
		return false;

	unsigned major_number, minor_number;
	int folder_offset = 0;
	char *rest = strstr(line->text, " - ");
	if (!rest || sscanf(line->text, "%" SCNu64 " %*u %u:%u %*s %n", &line->id, &major_number, &minor_number,
	                    &folder_offset) != 3)
		return false;
	line->device = makedev(major_number, minor_number);
	rest += strlen(" - ");
	line->type = strsep(&rest, " ");
	strsep(&rest, " ");
	line->options = rest ?: "";
	rest = line->text + folder_offset;
	line->folder = strsep(&rest, " ");
	return true;
}

static enum filesystem filesystem_of_type(const char *type)
{
	/* Each is the start of a type: "fuse" covers fuseblk and fuse.sshfs. */
	static const char *const remote_types[] = {
		"fuse", "virtiofs", "nfs",  "cifs",  "smb",   "9p",     "ceph",   "lustre", "afs",
		"coda", "gfs2",     "gpfs", "ocfs2", "pvfs2", "beegfs", "vboxsf", "prl_fs",
	};

	FOREACH(remote, remote_types)
		if (text_after(type, *remote))
			return FILESYSTEM_REMOTE;
	if (streq(type, "tmpfs"))
		return FILESYSTEM_TMPFS;
	if (streq(type, "hugetlbfs"))
		return FILESYSTEM_HUGETLBFS;
	if (streq(type, "devtmpfs"))
		return FILESYSTEM_DEVTMPFS;
	return FILESYSTEM_LOCAL;
}

static enum filesystem remember(struct mounts *mounts, dev_t device, enum filesystem filesystem)
{
	*APPEND(mounts->items, mounts->count) = (struct mount){ .device = device, .filesystem = filesystem };
	return filesystem;
}

dev_t kernel_tmpfs_device(void)
{
	struct stat st;
	AUTO_CLOSE int memfd = memfd_create("probe", MFD_CLOEXEC);
	if (fstat(memfd, &st) < 0)
		return 0;
	return st.st_dev;
}

void mounts_open(struct mounts *mounts, FILE *mountinfo)
{
	*mounts = (struct mounts){ .mountinfo = mountinfo };
	remember(mounts, kernel_tmpfs_device(), FILESYSTEM_KERNEL_TMPFS);
}

/* A FUSE or NFS filesystem that was unmounted lazily is in no table, but sysfs still lists it under its number. */
static bool is_detached_remote(dev_t device)
{
	const char *suffix = "";
	if (major(device) != 0)
		suffix = "-fuseblk";
	AUTO_FREE char *path = text_format("/sys/class/bdi/%u:%u%s", major(device), minor(device), suffix);
	return access(path, F_OK) == 0;
}

enum filesystem mounts_find(struct mounts *mounts, dev_t device)
{
	FOREACH_N(mount, mounts->items, mounts->count)
		if (mount->device == device)
			return mount->filesystem;

	AUTO(mount_line_free) struct mount_line line = { 0 };
	while (mount_line_next(mounts->mountinfo, &line)) {
		enum filesystem filesystem = remember(mounts, line.device, filesystem_of_type(line.type));
		if (line.device == device)
			return filesystem;
	}

	if (is_detached_remote(device))
		return remember(mounts, device, FILESYSTEM_REMOTE);
	if (major(device) != 0)
		return remember(mounts, device, FILESYSTEM_LOCAL);
	return remember(mounts, device, FILESYSTEM_UNLISTED);
}

void mounts_close(struct mounts *mounts)
{
	file_close(&mounts->mountinfo);
	free(mounts->items);
	*mounts = (struct mounts){ 0 };
}
