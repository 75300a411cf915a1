/* An early release lets the process exit while its address space is kept alive, to be read afterwards. */
#pragma once

#include "process/memory.h"
#include "transfer/early_room.h"
#include "transfer/transfer.h"

struct early {
	const struct process *process;
	const struct early_permit *permit;
	const struct store *store;
	enum hold_reason refusal; /* why the process is held after all */
	bool released, oom_unshielded;

	int fault_fd;
	void *parking_page;
	pthread_t parked;
	bool has_parked;
	struct room_watch watch;
	char *own_oom_score; /* as it was before the release */

	struct ranges saved; /* pages that the exit itself writes */
	uint8_t *saved_data;
	uint64_t untouched_address;
};

#define EARLY_NONE ((struct early){ .fault_fd = -1 })

/* Saves what the exit will change. If it cannot, it sets refusal and gives false. */
bool early_prepare(struct early *early, const struct core_origin *origin, const struct store *store);
/* Sets released, or else refusal. From here on the struct must not move. */
void early_release(struct early *early, struct intake *intake);
/* Puts the saved pages over a buffer that was read after the release. */
void early_restore(const struct early *early, struct range memory, uint8_t *buffer);
/* Whether memory has run short, so that the old address space is gone or going. */
bool early_has_given_up(const struct early *early);
/* Frees the old address space. Gives STOP_NONE if all that was read after the release is as it was at the crash. */
enum stop early_finish(struct early *early);
