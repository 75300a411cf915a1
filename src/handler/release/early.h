/*
 * Takes a process's memory, so that the process can go before its core is written. There are three ways:
 *
 *   An early release keeps its address space alive, and saves only the memory that somebody could still change.
 *   Where that is refused, all its pages are copied.
 *   Where its memory cannot be read directly, the kernel's stream is taken in.
 *
 * Each time the handler then keeps memory that others may come to need. So it claims the room first, watches it, and
 * gives the memory up if it runs short all the same. Whichever way it was taken, or if it was not, the memory is read
 * through this file.
 */
#pragma once

#include "crash/outcome.h"
#include "handler/release/parking.h"
#include "handler/release/permit.h"
#include "handler/release/room.h"
#include "handler/release/saved.h"

enum early_way {
	EARLY_NOT, /* the process has to be held */
	EARLY_RELEASED,
	EARLY_COPIED,
	EARLY_STREAM,
};

/* Start with EARLY_NONE, set the first four members, and do not move it afterwards. */
struct early {
	const struct process *process;
	const struct core_facts *core;
	struct intake *intake;
	struct permit *permit;

	enum early_way way;
	enum hold_reason refusal; /* why the way is not EARLY_RELEASED */
	bool oom_unshielded;
	uint64_t oom_kills;    /* on the machine, while the memory was kept */
	uint64_t marked_bytes; /* that could not be read after the release, for this reason: */
	int read_error;

	struct saved saved, leased;
	struct parking parking;
	struct room_need need;
	struct limits own_limits;
	int claims_fd;
	struct room_watch watch;
	char *own_oom_score; /* as it was before */
	uint64_t earlier_oom_kills;
};

#define EARLY_NONE ((struct early){ .parking = PARKING_NONE, .claims_fd = -1 })

/* These two set the way. Unless it stays EARLY_NOT, the caller then lets the process go, and calls early_go_on(). */
void early_take_memory(struct early *early, const struct plan *plan);
void early_take_stream(struct early *early, const struct plan *plan);
void early_go_on(struct early *early);
/* After an early release: whether a third copy would fit, beside the kept one and the successor's. */
bool early_has_room_to_spare(const struct early *early);

/* As page_walk_next(), whose walk it takes. -ESRCH where the process went before its memory had been copied. */
int early_next_run(const struct early *early, struct page_walk *walk, struct page_run *ret);
/* Reads the bytes as they were at the crash. After a release, a page that cannot be read is marked, and is no error. */
int early_read(struct early *early, struct page_run run, uint8_t *buffer);
/* STOP_NONE if all that has been read so far counts. */
enum stop early_check(const struct early *early);
/* Frees what was kept. Gives false if the kernel had wiped it, so that nothing that was read can be trusted. */
bool early_finish(struct early *early);
