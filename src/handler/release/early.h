/*
 * Lets a process go before its core is written. There are two ways:
 *
 *   An early release keeps its address space alive, and takes out only the memory that somebody could still change.
 *   Where that is refused, all its memory is taken out, if the machine has room for that.
 *
 * Either way the handler then keeps memory that others may come to need. So it claims the room first, watches it, and
 * gives the memory up if it runs short all the same.
 */
#pragma once

#include "handler/release/exit_pages.h"
#include "handler/release/parking.h"
#include "handler/release/permit.h"
#include "handler/release/room.h"
#include "handler/release/taken.h"

enum early_way {
	EARLY_NOT, /* the process is still held */
	EARLY_RELEASED,
	EARLY_COPIED,
};

/* The parts of the memory, in the order in which they are written. */
enum early_part {
	PART_SMALL, /* stacks and small heaps, which matter most should the rest have to be given up */
	PART_LARGE,
	PART_LOST, /* a mapping whose lease was lost: it is never written */
};

struct early {
	const struct process *process;
	const struct core_facts *core;
	struct intake *intake;
	struct permit *permit;
	const struct store *store;

	enum early_way way;
	enum hold_reason refusal; /* why the way is not EARLY_RELEASED */
	bool had_no_room;         /* for a whole copy */
	bool oom_unshielded;
	uint64_t oom_kills; /* on the machine, while the memory was kept */

	struct taken taken;
	struct parking parking;
	struct exit_pages saved;
	struct limits own_limits; /* under which a whole copy has to fit */
	struct room_watch watch;
	char *own_oom_score; /* as it was before */
	uint64_t earlier_oom_kills;
};

/* For both, set the first five members and parking before, and do not move the struct afterwards. They set way. */

/* store_bytes is how much of the store's free space the core will take. False if the process is held as before. */
bool early_release(struct early *early, uint64_t store_bytes);
/* touched_bytes is an estimate. The caller then lets the process go. */
void early_copy(struct early *early, uint64_t touched_bytes);

/* The rest is for a process that has gone. */
enum early_part early_part_of(const struct early *early, const struct mapping *mapping);
/* Whether a mapping's pages are listed in early->taken, and no longer in the address space. */
bool early_has_taken(const struct early *early, const struct mapping *mapping);
/* Reads the bytes as they were at the crash. -ESTALE for PART_LOST; -ESRCH if the process went before they were read.
 */
int early_read(const struct early *early, struct page_run run, uint8_t *buffer);
/* Whether memory has run short, so that what was kept is gone or going. */
bool early_has_given_up(const struct early *early);
/* Frees what was kept. Gives false if the kernel had wiped it, so that nothing that was read can be trusted. */
bool early_finish(struct early *early);
