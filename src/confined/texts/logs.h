/* The little that has to be understood of a log and of a JVM's report before they are kept. */
#pragma once

#include "base/base.h"

/* The stderr lines of a container's log that were written up to that time, without their prefixes. */
char *pod_log_extract(const char *log, uint64_t until_usec);
/* Several JVMs may have been given one path for their hs_err file. */
bool error_report_is_of(const char *text, uint64_t inner_pid);
/*
 * At most so many bytes of a log: its last lines. A runtime's report may be far longer, and says why in its first
 * lines, so those are kept too. A line of "[...]" stands for what is left out behind them.
 */
char *log_excerpt(const char *log, size_t max_bytes);
