/* The release itself: the process exits while its address space is kept alive, to be read afterwards. */
#pragma once

#include "intake/intake.h"
#include "process/memory.h"
#include "release/exit_pages.h"
#include "release/permit.h"
#include "release/room.h"

/* The parts of the memory, in the order in which they are copied. */
enum early_part {
	PART_CHANGING, /* whatever somebody could change once the process has gone: it is copied before the release */
	PART_SMALL,    /* stacks and small heaps, which matter most should the rest have to be given up */
	PART_LARGE,
	PART_LOST, /* a mapping whose lease was lost: it is never copied */
};

struct early {
	const struct process *process;
	struct permit *permit;
	const struct store *store;
	uint64_t core_bytes;      /* that the store will take */
	enum hold_reason refusal; /* why the process is held after all */
	bool released, oom_unshielded;
	uint64_t oom_kills; /* on the machine, while the old memory was kept */

	int fault_fd;
	void *parking_page;
	pthread_t parked;
	bool has_parked;
	struct room_watch watch;
	char *own_oom_score; /* as it was before the release */
	uint64_t earlier_oom_kills;

	struct exit_pages saved;
	uint64_t untouched_address;
	bool was_wiped;
};

#define EARLY_NONE ((struct early){ .fault_fd = -1 })

/* Set the first four members before. It saves what the exit will change. If it cannot, it sets refusal. */
bool early_prepare(struct early *early, const struct core_facts *core);
enum early_part early_part_of(const struct early *early, const struct mapping *mapping);
/* Sets released, or else refusal. From here on the struct must not move. */
void early_release(struct early *early, struct intake *intake);
/* After the release, it reads the bytes as they were at the crash. */
int early_read(const struct early *early, struct page_run run, uint8_t *buffer);
/* Whether memory has run short, so that the old address space is gone or going. */
bool early_has_given_up(const struct early *early);
/* Frees the old address space. Afterwards was_wiped says whether nothing that was read from it can be trusted. */
void early_finish(struct early *early);
