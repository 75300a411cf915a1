/* The core and the stacks that a record names. */
#include "store/files.h"

#include "base/io.h"
#include "process/last_words.h"

const char *crash_core(const struct record *record)
{
	enum crash_file file = crash_file_of(record->id, record->core);
	if (file != FILE_CORE && file != FILE_COMPRESSED_CORE)
		return NULL;
	return record->core;
}

const char *crash_stacks(const struct record *record)
{
	enum crash_file file = crash_file_of(record->id, record->stacks);
	if (file != FILE_STACKS && file != FILE_COMPRESSED_STACKS)
		return NULL;
	return record->stacks;
}

const char *crash_error_report(const struct record *record)
{
	if (crash_file_of(record->id, record->hs_err) != FILE_ERROR_REPORT)
		return NULL;
	return record->hs_err;
}

char *crash_read_error_report(const struct store *store, const struct record *record)
{
	if (!crash_error_report(record))
		return NULL;
	AUTO_CLOSE int fd = open_regular(store->crashes_fd, record->hs_err, O_RDONLY);
	char *text = NULL;
	if (fd >= 0)
		read_text(fd, ERROR_REPORT_MAX_BYTES, &text);
	return text;
}

bool crash_has_data(const struct record *record)
{
	return crash_core(record) || crash_stacks(record);
}

bool crash_core_is_compressed(const struct record *record)
{
	return crash_file_of(record->id, record->core) == FILE_COMPRESSED_CORE;
}

bool crash_awaits_compression(const struct record *record, const struct settings *settings)
{
	return settings->compress && task_is_open(record, &record->steps.compress) && crash_core(record) &&
	       !crash_core_is_compressed(record) && record_has_known_core(record);
}

bool crash_awaits_upload(const struct record *record, const struct settings *settings)
{
	if (!settings->upload_to || settings->upload == UPLOAD_NO || record->kind != KIND_CRASH)
		return false;
	if (record->upload.state == TASK_DONE || record_is_selftest(record) || record_is_imported(record))
		return false;
	if (settings->upload == UPLOAD_STACKS)
		return crash_stacks(record);
	return crash_has_data(record);
}

char *crash_file_path(const struct store *store, const char *name)
{
	if (!name)
		return NULL;
	return text_format("%s/" CRASHES_FOLDER "/%s", store->path, name);
}

bool crash_file_exists(const struct store *store, const char *id, enum crash_file file)
{
	AUTO_FREE char *name = crash_file_name(id, file);
	return faccessat(store->crashes_fd, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

int crash_file_remove(const struct store *store, const char *id, enum crash_file file)
{
	AUTO_FREE char *name = crash_file_name(id, file);
	if (unlinkat(store->crashes_fd, name, 0) < 0 && errno != ENOENT)
		return last_error();
	return 0;
}

static void lower_outcome(struct record *record, const char *reason)
{
	if (crash_core(record))
		return;

	if (record->captured_as == OUTCOME_UNKNOWN)
		record->captured_as = record->outcome;
	record->disk_bytes = 0;
	if (crash_stacks(record))
		record_set_outcome(record, OUTCOME_STACKS, reason);
	else
		record_set_outcome(record, OUTCOME_SKIPPED, reason);
}

void crash_forget_core(struct record *record, const char *reason)
{
	text_replace(&record->core, NULL);
	lower_outcome(record, reason);
}

void crash_forget_stacks(struct record *record, const char *reason)
{
	text_replace(&record->stacks, NULL);
	text_replace(&record->hs_err, NULL);
	record_forget_values(record);
	lower_outcome(record, reason);
}

/* A file that cannot be looked at is not known to be gone. */
static bool is_gone(const struct store *store, const char *name)
{
	return name && faccessat(store->crashes_fd, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT;
}

bool crash_refresh(const struct store *store, struct record *record)
{
	bool stacks_are_gone = is_gone(store, crash_stacks(record));
	if (stacks_are_gone)
		crash_forget_stacks(record, "The stacks are gone: their file was deleted from the store.");
	if (!is_gone(store, crash_core(record)))
		return stacks_are_gone;

	/*
	 * The daemon may have compressed it since the record was read. The new file has its name before the old
	 * goes.
	 */
	AUTO_FREE char *compressed = crash_file_name(record->id, FILE_COMPRESSED_CORE);
	if (is_gone(store, compressed)) {
		crash_forget_core(record, "The core is gone: its file was deleted from the store.");
	} else {
		text_replace(&record->core, compressed);
		record->disk_bytes = file_disk_bytes(store->crashes_fd, compressed);
	}
	return true;
}

struct record *crash_with_paths(const struct store *store, const struct record *record)
{
	struct record *copy = record_copy(record);
	free(TAKE(copy->core, crash_file_path(store, crash_core(record))));
	free(TAKE(copy->stacks, crash_file_path(store, crash_stacks(record))));
	free(TAKE(copy->hs_err, crash_file_path(store, crash_error_report(record))));
	return copy;
}

char *crash_format(const struct store *store, const struct record *record, enum record_style style)
{
	/* A listing formats thousands of records, so this copy borrows the rest. */
	AUTO_FREE char *core = crash_file_path(store, crash_core(record));
	AUTO_FREE char *stacks = crash_file_path(store, crash_stacks(record));
	AUTO_FREE char *error_report = crash_file_path(store, crash_error_report(record));
	struct record shown = *record;
	shown.hs_err = error_report;
	shown.core = core;
	shown.stacks = stacks;
	return record_format(&shown, style);
}
