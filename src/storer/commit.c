/* After the hold: the files are made durable, the core named, the binaries kept, and last, the record finished. */
#include "storer/commit.h"

#include "base/io.h"

/* The result for a core whose file has failed after its transfer. */
static struct transfer_result lose_core(struct transfer_result core, int error)
{
	core.stop = STOP_WRITE_FAILED;
	core.error = error;
	core.good_bytes = 0;
	return core;
}

static struct transfer_result sync_core(struct writer *file, const struct plan *plan, struct transfer_result core)
{
	if (!core_is_worth_keeping(plan, &core))
		return core;

	int r = writer_end(file, core.file_bytes);
	if (r >= 0)
		r = writer_sync(file);
	if (r < 0) {
		writer_close(file);
		return lose_core(core, r);
	}
	return core;
}

static struct stacks_result sync_stacks(const struct store *store, struct crash_files *files,
                                        struct stacks_result stacks)
{
	if (stacks.status != STACKS_KEPT)
		return stacks;

	int r = writer_sync(&files->stacks);
	if (r < 0) {
		crash_file_remove(store, files->record->id, FILE_STACKS);
		return (struct stacks_result){ .status = STACKS_WRITE_FAILED, .error = r };
	}
	files->record->stacks = text_copy(files->stacks.name);
	return stacks;
}

/* Headers or notes that were not read as the core came are read from its file, by a new reader. */
static int describe_stored_core(struct crash_files *files, const struct plan *plan, enum head_status *ret)
{
	AUTO(reader_close) struct reader reader = READER_NEW;
	AUTO(core_facts_free) struct core_facts core = CORE_FACTS_NONE;
	struct request request = { .job = ASK_OPEN_FILE,
		                   .file = &files->core.fd,
		                   .is_compressed = plan->method == METHOD_COMPRESS };
	int r = core_facts_ask(&reader, request, &core);
	if (reader.failure)
		text_replace(&files->record->reader_error, reader.failure);
	if (core.summary.head_status == HEAD_VALID)
		describe_core(files->record, &core);
	*ret = core.summary.head_status;
	return r;
}

static struct transfer_result publish_core(const struct store *store, struct crash_files *files,
                                           const struct plan *plan, struct transfer_result core)
{
	/* Should the handler die, the daemon must not take such a core for a complete one by its size. */
	int r = 0;
	if (core.missing_bytes > 0) {
		files->record->missing_bytes = core.missing_bytes;
		r = record_save(store, files->record, SAVE_DURABLY);
	}
	if (r >= 0)
		r = writer_publish(&files->core);
	if (r < 0) {
		writer_close(&files->core);
		return lose_core(core, r);
	}
	files->record->core = text_copy(files->core.name);
	files->record->method = text_copy(method_names[plan->method]);
	files->record->disk_bytes = file_disk_bytes(files->core.fd, "");
	return core;
}

void keep_error_report(struct store *store, struct record *record, const char *text)
{
	AUTO_FREE char *name = crash_file_name(record->id, FILE_ERROR_REPORT);
	AUTO(writer_close) struct writer writer = WRITER_NONE;
	struct writer_options options = { .reader = record_reader(record),
		                          .chunk_bytes = MIB,
		                          .max_bytes = UNLIMITED,
		                          .size_bytes = strlen(text),
		                          .dense = true };
	if (writer_open(&writer, store, store->crashes_fd, name, options) == 0 &&
	    writer_write(&writer, text, options.size_bytes, 0) == 0 && writer_end(&writer, options.size_bytes) == 0 &&
	    writer_sync(&writer) == 0 && writer_publish(&writer) == 0)
		record->hs_err = TAKE(name, NULL);
}

const struct writer *crash_files_dump(const struct crash_files *files)
{
	if (files->stacks.fd >= 0)
		return &files->stacks;
	return &files->core;
}

struct result commit_files(struct store *store, struct crash_files *files, const struct facts *facts,
                           const struct plan *plan, struct transfer_result core, struct stacks_result stacks)
{
	/* Before any core has its name: a power loss must not leave one beside an empty record. */
	record_sync(store, files->record->id);

	struct result result = { .head_status = facts->core.summary.head_status,
		                 .core = sync_core(&files->core, plan, core) };
	result.stacks = sync_stacks(store, files, stacks);
	bool has_core = core_is_worth_keeping(plan, &result.core), has_stacks = result.stacks.status == STACKS_KEPT;

	if (has_core && !facts->core.summary.has_all_notes) {
		enum head_status status;
		int r = describe_stored_core(files, plan, &status);
		if (result.head_status == HEAD_UNREADABLE) {
			result.head_status = status;
			result.is_unread = r == READER_FAILED;
		}
	}
	result.core_bytes = files->record->core_bytes;

	if (facts->error_report && (has_core || has_stacks))
		keep_error_report(store, files->record, facts->error_report);
	if (has_core)
		result.core = publish_core(store, files, plan, result.core);
	if (facts->modules && (has_core || has_stacks))
		keeper_finish(&files->binaries, crash_files_dump(files));
	return result;
}

/* NULL where nobody would wonder. */
static const char *explain_hold(const struct facts *facts, const struct plan *plan, const struct transfer_result *core)
{
	if (core->released_early || plan->keep != KEEP_FULL || facts->settings.release == RELEASE_HOLD)
		return NULL;
	if (facts->settings.release == RELEASE_AUTO && (!facts->permit || facts->permit->refusal == HOLD_TOO_SMALL))
		return NULL;
	if (facts->permit && facts->permit->refusal != HOLD_NONE)
		return hold_reason_text(facts->permit->refusal);
	if (core->not_early)
		return core->not_early;
	return hold_reason_text(HOLD_NOT_DIRECT);
}

static void describe_capture(struct record *record, const struct facts *facts, const struct plan *plan,
                             const struct result *result)
{
	AUTO_FREE char *reason = NULL;
	enum outcome outcome = outcome_judge(plan, result, &reason);
	assert((outcome == OUTCOME_COMPLETE) == (reason == NULL));
	record_set_outcome(record, outcome, reason);

	const struct transfer_result *core = &result->core;
	record->released_early = core->released_early;
	record->through_memory = core->through_memory;
	record->oom_unshielded = core->oom_unshielded;
	if (core->oom_kills > 0)
		record->oom_kills = core->oom_kills;
	if (facts->process || facts->settings.method == METHOD_DIRECT)
		record->not_direct = text_copy_or_null(plan->situation.not_direct);
	record->not_early = text_copy_or_null(explain_hold(facts, plan, core));
}

int commit_record(struct store *store, struct crash_files *files, const struct facts *facts, const struct plan *plan,
                  const struct result *result, uint64_t hold_usec)
{
	struct record *record = files->record;
	record->hold_usec = hold_usec;
	describe_capture(record, facts, plan, result);
	if (facts->reader->failure)
		text_replace(&record->reader_error, facts->reader->failure);
	record->uncounted = true;
	int r = record_save(store, record, SAVE_DURABLY);

	/* With a first record on disk, the daemon recovers the rest. Without any, the files would be orphans. */
	if (r < 0 && !files->has_first_record)
		for (enum crash_file file = FILE_CORE; file < FILE_RECORD; file++)
			crash_file_remove(store, record->id, file);
	return r;
}

void crash_files_close(struct crash_files *files)
{
	writer_close(&files->stacks);
	writer_close(&files->core);
	keeper_close(&files->binaries);
	lock_release(&files->busy);
	record_free(&files->record);
}
