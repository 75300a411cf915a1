/* How much more memory can be used before something is killed or throttled: on the machine, and in each cgroup. */
#pragma once

#include "base/base.h"

struct memory_limit {
	const struct limit_files *files; /* NULL for the machine */
	int dir_fd;
	uint64_t cgroup_id; /* the same for every process below that cgroup; 0 for the machine */
	uint64_t bytes;
};

struct memory_limits {
	struct memory_limit *items;
	size_t count;
};

/* The machine's, and those of the cgroups at every level. It takes the text of /proc/PID/cgroup. */
int memory_limits_open(struct memory_limits *ret, const char *cgroups, int cgroup_root_fd);
void memory_limits_close(struct memory_limits *limits);

/* Clean page cache counts as room, since the kernel drops it before it kills. It fails once a cgroup is removed. */
int memory_limit_room(const struct memory_limit *limit, uint64_t *ret_bytes);
