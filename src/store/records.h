/* The files of records: a new one's ID, loading, saving and editing. */
#pragma once

#include "crash/record.h"
#include "store/files.h"
#include "store/lock.h"
#include "store/store.h"

/* A file's times advance in ticks, which are no longer than this. */
#define FILE_TICK_USEC (20 * MSEC)

/* Gives it an ID that no other crash has, and marks that busy. */
int record_take_id(const struct store *store, struct record *record, struct lock *ret_busy);
/* Fails as record_parse() does, or with the error of a call. */
int record_load(const struct store *store, const char *id, enum record_part part, struct record **ret);
/* Whether its file may have been written at or after this real time. */
bool record_may_have_changed(const struct store *store, const char *id, uint64_t since_usec);
void record_log_failure(const struct store *store, const char *id, int error);
/* Replaces the file by rename. */
int record_save(const struct store *store, const struct record *record, enum durability durability);
/* Makes a record durable that was saved quickly. */
int record_sync(const struct store *store, const char *id);

/* A record that is loaded under its lock, to be changed and saved. */
struct edit {
	const struct store *store;
	struct lock lock;
	struct record *record;
};
int edit_begin(struct edit *edit, const struct store *store, const char *id);
int edit_save(struct edit *edit);
void edit_end(struct edit *edit);

/*
 * A store may be open on several machines at once, as on NFS, and their locks may not reach each other. So a lock that
 * is free does not prove that nobody is at work. Each machine leaves another's crash alone until that has lain still
 * for an hour. After that it takes over, since the store may as well have been moved here.
 */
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
