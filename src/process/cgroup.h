/* What a process's cgroup says of it: its unit, its container and its pod. No runtime is asked. */
#pragma once

#include "base/base.h"

/* Takes the text of /proc/PID/cgroup, and adds to a record. */
void cgroup_describe(const char *text, json_t *record);
/* The least memory that the process's cgroups, at any level, can still take. */
uint64_t cgroup_memory_room(const char *text, int cgroup_root_fd);
