/* What the threads of living processes wait for, as far as the kernel tells: descriptors, file locks and children. */
#pragma once

#include "crash/record.h"

/* A record for each process. */
struct snapshots {
	struct record **items;
	size_t count;
};

/* Gives each an activity for each thread. This comes before the processes are stopped, which would hide their state. */
struct snapshots waits_read(const pid_t *pids, size_t count);
void snapshots_free(struct snapshots *snapshots);
