/* What a process was using when it died, and the names of its threads. */
#pragma once

#include "process/process.h"

/* Each name takes some microseconds of the hold, so further threads go without. */
#define THREAD_NAMES_MAX 4096

/* Each is UNKNOWN if it cannot be read, and so is a limit that is not set. */
struct process_state {
	uint64_t threads, uptime_usec, rss_bytes, memory_limit_bytes, open_files, open_files_limit;
};

/* Files of /proc/PID, as systemd-coredump passes them on. Each is cut after some lines, and NULL if it cannot be read.
 */
struct proc_texts {
	char *open_fds, *status, *limits, *maps;
};

struct proc_texts process_read_texts(const struct process *process);
struct process_state process_read_state(const struct process *process);
/* The IDs are those of the process's own namespace, as in its core. */
void process_each_thread_name(const struct process *process,
                              void (*visit)(uint64_t tid, const char *name, void *context), void *context);
/* How many processes the kernel has killed for want of memory since the boot. */
uint64_t machine_count_oom_kills(void);
