/*
 * Keeps the address space of a process alive after the process has gone.
 *
 * A thread waits inside a read of /proc/PID/mem. No kernel document promises that this works, so it is confirmed for
 * each crash. The kernel's OOM reaper could wipe the old memory, so that is shielded through oom_score_adj, which
 * takes CAP_SYS_RESOURCE. A wipe gives a record with the stacks and a reason, and never a wrong core.
 */
#pragma once

#include <pthread.h>

#include "process/process.h"

struct parking {
	const struct process *process;
	uint64_t untouched_address; /* of a page whose read shows whether the memory has been wiped */
	uint64_t read_address;
	int fault_fd;
	void *page;
	pthread_t thread;
	bool has_thread;
	bool was_wiped; /* known once it has been left */
};

#define PARKING_NONE ((struct parking){ .fault_fd = -1 })

/* False if the process has no private memory. */
bool parking_prepare(struct parking *parking, const struct process *process);
/* touched_address is of a page that is in use, as a rule. From here on the struct must not move. */
int parking_start(struct parking *parking, uint64_t touched_address);
/* The kernel then frees the address space. Any one thread may call this. */
void parking_leave(struct parking *parking);
/* Leaves it, and waits until that is done. */
void parking_end(struct parking *parking);
