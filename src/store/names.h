/*
 * The names of the files and folders in a store. No other module spells one.
 *
 * Beside crashes/ the store has binaries/HINT-SIZE-N, symbols/BUILD-ID for downloads, bugs/UID.json, counters.json for
 * the metrics, sentry.json and uploads.json for what was sent, oom.json for how far the logs have been read,
 * ages.json, index and lock. A file is written as NAME.partial, and renamed when it is whole. If two crashes would get
 * the same ID, the second gets "-2" at its end.
 */
#pragma once

#include "crash/record.h"

#define CRASHES_FOLDER "crashes"
#define BINARIES_FOLDER "binaries"
#define SYMBOLS_FOLDER "symbols" /* downloads, each under its build ID */
#define BUGS_FOLDER "bugs"
#define LOCK_FILE "lock"
#define COUNTERS_FILE "counters.json"
#define AGES_FILE "ages.json"
#define INDEX_FILE "index"
#define UPLOADS_FILE "uploads.json"
#define SENTRY_FILE "sentry.json"
#define OOM_FILE "oom.json"
#define METRICS_FILE "corecatch.prom"
#define TRIAL_FILE "trial" /* in the crashes folder, for an instant */

/* The files that a crash may have. */
enum crash_file {
	FILE_NONE,
	FILE_CORE,
	FILE_COMPRESSED_CORE,
	FILE_STACKS,
	FILE_COMPRESSED_STACKS,
	FILE_ERROR_REPORT, /* a JVM's hs_err file, which goes with the stacks */
	FILE_RECORD,
};

/* What a name in the crashes folder stands for. */
struct crash_name {
	char *id;
	enum crash_file file; /* FILE_NONE if it is not ours */
	bool is_partial;
};

/* A new record with the facts that the ID gives, or NULL if it is no such ID. */
struct record *crash_id_parse(const char *id);

char *crash_file_name(const char *id, enum crash_file file);
/* Which of this crash's files the name is, if any. name may be NULL. */
enum crash_file crash_file_of(const char *id, const char *name);
struct crash_name crash_name_parse(const char *name);
void crash_name_free(struct crash_name *name);
bool is_record_name(const char *name);

/* The name under which a file is written, until it is whole. */
char *partial_name(const char *name);
bool is_partial_name(const char *name);
/* The name that a file has, or will have once it is whole. */
char *whole_name(const char *name);

char *binary_file_name(uint64_t hash, uint64_t size_bytes, unsigned number);
/* The file in the bugs folder that has this crash's bug. */
char *bug_file_name(const struct record *record);
