/* The service of a process: whose it is, by a name that is the same after a restart. */
#pragma once

#include "naming/pod.h"

/* From the pod or the unit. NULL if they give none, as in a container of no pod, or in a login session. */
char *service_from_cgroup(const struct cgroup_names *cgroup, const struct pod_names *pod);
/* The name of a container, or else its image, from the files of Docker or Podman below var_lib. NULL without them. */
char *service_from_runtime(const char *var_lib, const struct cgroup_names *cgroup);
