/*
 * The names by which people know a crashed process. Its program is what they would say crashed (program.h). Its
 * cgroup's path tells its unit, container or pod (cgroup.h). Its service is whose it is, by a name that is the
 * same after a restart.
 *
 * Burst, eviction and the metrics count by these names. A process can choose them, so they never decide who may read a
 * crash.
 */
#pragma once

#include "boundary/reader.h"
#include "process/cgroup.h"

/* The names of a pod. No API server is asked. */
/* Each is NULL if it is not known. */
struct pod_names {
	char *namespace, *name, *container;
};

/* Sets those of the names that the kubelet's log folders give. */
void pod_find_names(const char *kubelet_logs, const struct cgroup_names *cgroup, struct pod_names *names);

/* From the pod or the unit. NULL if they give none, as in a container of no pod, or in a login session. */
char *service_from_cgroup(const struct cgroup_names *cgroup, const struct pod_names *pod);
/* The name of a container, or else its image, from the files of Docker or Podman below var_lib. NULL without them. */
char *service_from_runtime(const char *var_lib, const struct cgroup_names *cgroup, struct reader *reader);
