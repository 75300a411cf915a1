/* The names of a pod. No API server is asked. */
#pragma once

#include "base/base.h"

/* Adds the names of the pod, its namespace and the container, from the kubelet's log folders. */
void pod_describe(const char *kubelet_logs, json_t *record);
