/* What a process's cgroup says of it: its unit, its container and its pod. No runtime is asked. */
#pragma once

#include "base/base.h"

/* Version 1 of cgroups writes "no limit" as a number above this. */
#define CGROUP_NO_LIMIT_BYTES (UINT64_C(1) << 62)

/* Each is NULL if the process has none. */
struct cgroup_names {
	char *path, *slice, *unit, *user_unit, *runtime, *container_id, *pod_uid;
	char *container_unit; /* in a container of LXC or systemd-nspawn, whose name is its ID */
	bool is_rootless;     /* a user has named the container's cgroup, so it is none of root's whatever its ID */
};

#define CGROUP_ROOT "/sys/fs/cgroup"

/* Takes the text of /proc/PID/cgroup, and the folder in which the cgroups are mounted. */
void cgroup_parse(const char *text, const char *root, struct cgroup_names *ret);
/* Whether its container is one of those, which hold a whole system. */
bool cgroup_is_in_machine(const struct cgroup_names *names);
void cgroup_names_free(struct cgroup_names *names);
/* The folder of its memory controller, relative to where the cgroups are mounted. */
char *cgroup_memory_folder(const char *text, bool *ret_is_version_1);
