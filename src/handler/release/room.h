/*
 * The handler keeps a process's memory while its successor fills its own. This keeps room for both. What other handlers
 * have claimed, and what earlier crashes have left free for their successors, is noted under /run.
 *
 * For an early release these must fit again. On the machine and under every cgroup limit above the process: its
 * private memory at its peak, its shared memory and its page tables, with a quarter and 4 MiB more. On the machine and
 * in the handler's cgroup: what could still change, and the core if the store is on tmpfs. Under
 * vm.overcommit_memory=2: its commit charge, with a quarter more. A copy into the handler needs its size and a quarter
 * more.
 *
 * memory.high counts as a limit. Clean page cache counts as room; dirty cache and swap do not. What the process has in
 * swap counts as its memory, since reading brings it back. For a process that is bound to some NUMA nodes, only those
 * count. For ten minutes after a crash of 8 MiB or more, the machine and its cgroups are expected to fill again as far
 * as they were filled then.
 *
 * While it copies, the handler keeps a reserve of a sixteenth of each limit, from 16 to 256 MiB. If that is reached,
 * it gives the old memory up. Should the machine run out even faster, the OOM killer chooses the handler, which frees
 * that memory too.
 */
#pragma once

#include "handler/release/filesystems.h"
#include "handler/release/reasons.h"
#include "process/room_limits.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

/* The room that is wanted. The core will take that of the store's filesystem, which may be one of the limits. */
struct room_need {
	const struct limits *limits;
	struct store_place store;
	uint64_t core_bytes;
};

/* What stands in the way of a second copy. */
struct shortage {
	enum hold_reason reason; /* HOLD_NONE if nothing does */
	uint64_t needed_bytes;
};

/* Looks whether the successor would fit, beside other successors and the core that is still to come. */
struct shortage room_check(struct room_need need);
/* Claims that room if it is there. Closing the descriptor gives it back. */
enum hold_reason room_claim(struct room_need need, int *ret_fd);
/* Before a crashed process goes, in whatever way: keeps other handlers from counting its memory as free afterwards. */
void room_keep_for_successor(const struct process *process, const char *program);

/* How much memory a capture may use without a claim, beside any number of others. */
struct allowance {
	uint64_t buffer_bytes, dirty_bytes;
};

struct allowance room_allowance(void);

/* A thread that calls give_up, once, if memory runs short all the same. Set the first three members. */
struct room_watch {
	const struct limits *limits;
	void (*give_up)(void *context);
	void *context;

	atomic_bool ran_short;
	bool is_running;
	pthread_t thread;
	sem_t stop;
};

int room_watch_start(struct room_watch *watch);
void room_watch_stop(struct room_watch *watch);
