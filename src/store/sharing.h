/*
 * A store may be open on several machines at once, as on NFS, and their locks may not reach each other. So a lock that
 * is free does not prove that nobody is at work. Each machine leaves another's crash alone until that has lain still
 * for an hour. After that it takes over, since the store may as well have been moved here.
 */
#pragma once

#include "crash/record.h"
#include "store/store.h"

#define STILL_USEC HOUR

/* This machine, at this moment. A text is empty if it cannot be read. */
struct machine {
	char boot_id[40], hostname[80];
	uint64_t boottime_usec, realtime_usec;
};

struct machine machine_now(void);
/* Whether what a host of this name did at that date was done by this machine, before its present boot. */
bool machine_was_there(const struct machine *machine, const char *hostname, uint64_t realtime_usec);

/* Whether the crash came to the store through another machine, which may still be working on it. */
bool crash_is_anothers(const struct store *store, const struct record *record);
