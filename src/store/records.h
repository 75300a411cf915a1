/* The files of records: a new one's ID, loading, saving and editing. */
#pragma once

#include "store/files.h"
#include "store/lock.h"

enum durability {
	SAVE_QUICKLY,
	SAVE_DURABLY
};

/* Gives it an ID that no other crash has, and marks that busy. */
int record_take_id(const struct store *store, struct record *record, struct lock *ret_busy);
/* Fails as record_parse() does, or with the error of a call. */
int record_load(const struct store *store, const char *id, enum record_part part, struct record **ret);
void record_log_failure(const struct store *store, const char *id, int error);
/* Replaces the file by rename. */
int record_save(const struct store *store, const struct record *record, enum durability durability);
/* Makes a record durable that was saved quickly. */
int record_sync(const struct store *store, const char *id);

/* A record that is loaded under its lock, to be changed and saved. */
struct edit {
	struct lock lock;
	struct record *record;
};
int edit_begin(struct edit *edit, const struct store *store, const char *id);
int edit_save(struct edit *edit);
void edit_end(struct edit *edit);
