/*
 * The names by which people know a crashed process. Its program is what they would say crashed (program.h). Its
 * cgroup's path tells its unit, container or pod (cgroup.h, pod.h). Its service is whose it is, by a name that is the
 * same after a restart.
 *
 * Burst, eviction and the metrics count by these names. A process can choose them, so they never decide who may read a
 * crash.
 */
#pragma once

#include "boundary/reader.h"
#include "process/pod.h"

/* From the pod or the unit. NULL if they give none, as in a container of no pod, or in a login session. */
char *service_from_cgroup(const struct cgroup_names *cgroup, const struct pod_names *pod);
/* The name of a container, or else its image, from the files of Docker or Podman below var_lib. NULL without them. */
char *service_from_runtime(const char *var_lib, const struct cgroup_names *cgroup, struct reader *reader);
