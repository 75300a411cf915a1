/* The files of records: a new one's ID, loading, saving and editing. */
#pragma once

#include "store/files.h"
#include "store/lock.h"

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
