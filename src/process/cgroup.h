/* What a process's cgroup says of it: its unit, its container and its pod. No runtime is asked. */
#pragma once

#include "base/base.h"

/* Each is NULL if the process has none. */
struct cgroup_names {
	char *path, *slice, *unit, *user_unit, *runtime, *container_id, *pod_uid;
};

/* Takes the text of /proc/PID/cgroup. */
void cgroup_parse(const char *text, struct cgroup_names *ret);
void cgroup_names_free(struct cgroup_names *names);
/* The least memory that the process's cgroups, at any level, can still take. */
uint64_t cgroup_memory_room(const char *text, int cgroup_root_fd);
/* The lowest of their memory limits, or UNLIMITED. */
uint64_t cgroup_memory_limit(const char *text, int cgroup_root_fd);
