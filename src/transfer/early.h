/* Release=early: lets the process exit while its address space is kept alive, to be read afterwards. */
#pragma once

#include "process/memory.h"
#include "transfer/transfer.h"

struct early {
	const struct process *process;
	const char *refusal; /* why the process is held after all */
	bool released, oom_unshielded;
	int oom_score_fd; /* the permit's */

	int fault_fd;
	void *parking_page;
	pthread_t parked;
	bool has_parked;

	struct ranges saved; /* pages that the exit itself writes */
	uint8_t *saved_data;
	uint64_t untouched_address;
};

#define EARLY_NONE ((struct early){ .oom_score_fd = -1, .fault_fd = -1 })

/* Saves what the exit will change. If it cannot, it sets refusal and gives false. */
bool early_prepare(struct early *early, const struct core_origin *origin);
/* Sets released, or else refusal. */
void early_release(struct early *early, struct intake *intake);
/* Puts the saved pages over a buffer that was read after the release. */
void early_restore(const struct early *early, struct range memory, uint8_t *buffer);
bool early_was_wiped(const struct early *early);
/* Frees the old address space. */
void early_end(struct early *early);
