/* The core and the stacks that a record names. */
#pragma once

#include "crash/json.h"
#include "store/store.h"

/* A core of up to this size is traced and compressed in a moment. */
#define SMALL_CORE_BYTES (32 * MIB)

/* Each gives the file's name in the store, or NULL. A name that could lead out of the folder counts as none. */
const char *crash_core(const struct record *record);
const char *crash_stacks(const struct record *record);
const char *crash_error_report(const struct record *record);
/* That file's text, or NULL. */
char *crash_read_error_report(const struct store *store, const struct record *record);
bool crash_has_data(const struct record *record);
bool crash_core_is_compressed(const struct record *record);
/* For these two, settings are those of the crash's rule. */
bool crash_awaits_compression(const struct record *record, const struct settings *settings);
bool crash_awaits_upload(const struct record *record, const struct settings *settings);

/* The absolute path of a file in the crashes folder. NULL stays NULL. */
char *crash_file_path(const struct store *store, const char *name);
bool crash_file_exists(const struct store *store, const char *id, enum crash_file file);
/* A file that is missing is no error. */
int crash_file_remove(const struct store *store, const char *id, enum crash_file file);

/* Notes that the core or the stacks are no more, with a sentence that says why. */
void crash_forget_core(struct record *record, const char *reason);
void crash_forget_stacks(struct record *record, const char *reason);
/* Brings a record in line with the files that are there now, and says whether that changed it. */
bool crash_refresh(const struct store *store, struct record *record);
/* A copy as users get it, in which the core and the stacks are absolute paths. */
struct record *crash_with_paths(const struct store *store, const struct record *record);
/* The JSON of such a copy. */
char *crash_format(const struct store *store, const struct record *record, enum record_style style);
