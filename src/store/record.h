/* A crash's record: a JSON object, kept as such so that fields of later versions survive an edit. */
#pragma once

#include "base/object.h"
#include "store/lock.h"

#define RECORD_FORMAT 1
#define RECORD_MAX_BYTES (8 * MIB)
/* The name of the child that "corecatch selftest" crashes. */
#define RECORD_SELFTEST_COMM "corecatch-test"

enum outcome {
	OUTCOME_CAPTURING,
	OUTCOME_COMPLETE,
	OUTCOME_TRUNCATED,
	OUTCOME_STACKS,
	OUTCOME_SKIPPED,
	OUTCOME_FAILED
};
/* Indexed by outcome, up to the NULL. */
extern const char *const outcome_names[];

/* Has every documented field, most of them null. */
json_t *record_new(uint64_t time_usec) __attribute__((returns_nonnull));
/* Gives it an ID that no other crash has, and marks that busy. */
int record_take_id(const struct store *store, json_t *record, struct lock *ret_busy);

const char *record_id(const json_t *record);
uint64_t record_time(const json_t *record);
enum outcome record_outcome(const json_t *record);
/* reason may be NULL. */
void record_set_outcome(json_t *record, enum outcome outcome, const char *reason);
/* The one user beside root who may read the crash, or NO_READER. */
uid_t record_reader(const json_t *record);
/* The executable's path, or else its name. */
const char *record_program(const json_t *record);
/* The name in the store of its "core" or its "stacks", or NULL. It never leads out of the folder. */
const char *record_file(const json_t *record, const char *key);
bool record_has_data(const json_t *record);
/* A crash that "corecatch selftest" made pages nobody: it is not counted, and sets off no hook or upload. */
bool record_is_selftest(const json_t *record);
/* settings are those of the crash's rule. */
bool record_awaits_upload(const json_t *record, const struct settings *settings);
/* Notes that the "core" or the "stacks" are no more, with a sentence that says why. */
void record_drop_file(json_t *record, const char *key, const char *reason);
/* Drops the files that someone has deleted, and says whether there were any. */
bool record_drop_missing(const struct store *store, json_t *record);
/* A copy as users get it: with absolute paths. */
json_t *record_present(const struct store *store, const json_t *record);

enum record_part {
	RECORD_WHOLE,
	RECORD_BRIEF, /* without the binaries and the trace, and several times as fast; never to be saved */
};

/* -EBADMSG if it is damaged, -EPROTONOSUPPORT if it is of a newer format. */
int record_parse(char *text, size_t length, const char *id, enum record_part part, json_t **ret);
int record_load(const struct store *store, const char *id, enum record_part part, json_t **ret);
void record_log_failure(const struct store *store, const char *id, int error);
/* Replaces the file by rename. */
int record_save(const struct store *store, json_t *record, bool durable);

/* A record that is loaded under its lock, to be changed and saved. */
struct edit {
	struct lock lock;
	json_t *record;
};
int edit_begin(struct edit *edit, const struct store *store, const char *id);
int edit_save(struct edit *edit);
void edit_end(struct edit *edit);
/* An edit that lays the patch over the record. Objects in it are merged. */
int record_patch(const struct store *store, const char *id, json_t *patch);
