/* The little that has to be understood of a pod's log and of a JVM's report before they are kept. */
#pragma once

#include "base/base.h"

/* The stderr lines of a container's log that were written up to that time, without their prefixes. */
char *pod_log_extract(const char *log, uint64_t until_usec);
/* Several JVMs may have been given one path for their hs_err file. */
bool error_report_is_of(const char *text, uint64_t inner_pid);
