/* The names of a pod. No API server is asked. */
#pragma once

#include "process/cgroup.h"

/* Each is NULL if it is not known. */
struct pod_names {
	char *namespace, *name, *container;
};

/* Sets those of the names that the kubelet's log folders give. */
void pod_find_names(const char *kubelet_logs, const struct cgroup_names *cgroup, struct pod_names *names);
