/* The last step, after the hold: the files are made durable and named, and the record is finished. */
#pragma once

#include "crash/outcome.h"
#include "store/records.h"
#include "store/writer.h"
#include "storer/keep_binaries.h"

/* What a capture has in the store. */
struct crash_files {
	struct record *record; /* as it will be saved */
	bool has_first_record; /* on disk */
	struct lock busy;
	struct keeper binaries;
	struct writer stacks, core;
};

#define CRASH_FILES_NONE ((struct crash_files){ .stacks = WRITER_NONE, .core = WRITER_NONE })

/* The file from which the stacks can be read so far. It may not be open. */
const struct writer *crash_files_dump(const struct crash_files *files);
/* Gives the result that is left once the files have been synced and named. */
struct result commit_files(struct store *store, struct crash_files *files, const struct facts *facts,
                           const struct plan *plan, struct transfer_result core, struct stacks_result stacks);
/* Stores a JVM's hs_err file. Without room for it, the crash goes without. */
void keep_error_report(struct store *store, struct record *record, const char *text);
/* Fails only if the record could not be saved. */
int commit_record(struct store *store, struct crash_files *files, const struct facts *facts, const struct plan *plan,
                  const struct result *result, uint64_t hold_usec);
void crash_files_close(struct crash_files *files);
