/* What kind of filesystem a device number stands for. The filesystem is never asked: its server may have crashed. */
#pragma once

#include "base/base.h"

#define ZFS_MAGIC 0x2fc12fc1

enum filesystem {
	FILESYSTEM_UNLISTED, /* in no mount table, like those inside the kernel */
	FILESYSTEM_LOCAL,
	FILESYSTEM_REMOTE, /* FUSE, a network or a hypervisor: a read may never return */
	FILESYSTEM_TMPFS,
	FILESYSTEM_KERNEL_TMPFS, /* behind shared anonymous memory, memfds and SysV segments */
	FILESYSTEM_HUGETLBFS,
	FILESYSTEM_DEVTMPFS,
};

struct mount {
	dev_t device;
	enum filesystem filesystem;
};

/* A line of mountinfo. The texts point into it. */
struct mount_line {
	char *text;
	uint64_t id;
	dev_t device;
	const char *folder, *type, *options;
};

/* False at the end. mountinfo may be NULL. */
bool mount_line_next(FILE *mountinfo, struct mount_line *line);
void mount_line_free(struct mount_line *line);

/* A process's mount table. It can be long, so it is read only as far as need be. */
struct mounts {
	FILE *mountinfo;
	struct mount *items;
	size_t count;
};

/* 0 if it cannot be found. */
dev_t kernel_tmpfs_device(void);
/* Takes over mountinfo, which may be NULL. */
void mounts_open(struct mounts *mounts, FILE *mountinfo);
enum filesystem mounts_find(struct mounts *mounts, dev_t device);
void mounts_close(struct mounts *mounts);
