/* Makes the stacks and finds the binaries if the record lacks them, and then traces. */
#include "answer/stored.h"

#include "answer/answer.h"
#include "answer/bug_memory.h"
#include "answer/trace.h"
#include "base/log.h"
#include "store/by_path.h"
#include "store/corefile/stored.h"
#include "store/corefile/view.h"
#include "store/writer.h"

bool crash_can_be_traced(const struct record *record)
{
	return crash_stacks(record) || (crash_core(record) && record_has_known_core(record));
}

/* Without a store to write to, or room in it, stacks in memory still give a trace. */
static int open_or_make_stacks(const struct store *store, struct store *writable, struct record *record,
                               struct corefile *ret)
{
	if (crash_stacks(record))
		return corefile_open_stacks(ret, store, record);

	AUTO(corefile_close) struct corefile core = COREFILE_NONE;
	AUTO(core_view_close) struct core_view view = { 0 };
	int r = corefile_open_core(&core, store, record);
	if (r >= 0)
		r = core_view_open(&view, &core);
	if (r < 0)
		return r;

	if (view.facts.architecture->has_no_traces)
		return -EPROTONOSUPPORT;

	r = core_view_stacks(&view, STACKS_OF_CORE, ret);
	if (r < 0 || !writable)
		return r;
	AUTO(writer_close) struct writer writer = WRITER_NONE;
	if (crash_file_write(&writer, writable, record, FILE_STACKS, ret->fd, UNLIMITED) == 0 &&
	    writer_sync(&writer) == 0 && writer_publish(&writer) == 0)
		text_replace(&record->stacks, writer.name);
	return 0;
}

/* writable is the same store, or NULL. */
static char *trace(const struct store *store, struct store *writable, struct record *record,
                   const struct settings *settings, bool *ret_is_final)
{
	AUTO(corefile_close) struct corefile stacks = COREFILE_NONE;
	AUTO(core_view_close) struct core_view view = { 0 };
	int r = open_or_make_stacks(store, writable, record, &stacks);
	if (r >= 0)
		r = core_view_open(&view, &stacks);
	if (r == -EPROTONOSUPPORT || (r >= 0 && view.facts.architecture->has_no_traces)) {
		*ret_is_final = true;
		return text_copy("this architecture is not supported");
	}
	if (r < 0) {
		*ret_is_final = r == -EBADMSG || r == -ENOEXEC || r == -ENODATA || r == -E2BIG || r == -ENOENT;
		return text_copy(corefile_strerror(r));
	}

	if (!record->binaries.is_present && writable)
		binaries_keep_by_path(writable, record, &view);
	else if (!record->binaries.is_present)
		binaries_list_by_path(record, &view);
	if (view.reader->failure)
		return text_copy(view.reader->failure);
	return trace_crash(store, writable, record, &stacks, &view, settings);
}

char *trace_stored_crash(struct store *store, struct record *record, const struct settings *settings,
                         bool *ret_is_final)
{
	return trace(store, store, record, settings, ret_is_final);
}

/* Moves only the trace's fields into the stored record, which may have been pinned or evicted meanwhile. */
int trace_save(const struct store *store, struct record *traced, bool has_made_stacks)
{
	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, store, traced->id);
	if (r == -ENOENT)
		crash_file_remove(store, traced->id, FILE_STACKS);
	if (r < 0)
		return r;

	struct record *stored = edit.record;
	if (has_made_stacks)
		text_replace(&stored->stacks, traced->stacks);
	AUTO_FREE char *old_key = bug_key_of(stored);
	answer_move(stored, traced);
	r = bug_follow(store, stored, old_key);
	if (r < 0)
		log_failure(r, "The bug of %s is remembered under its old signature", stored->id);
	if (!crash_has_data(stored))
		record_forget_values(stored);
	if (stored->trace && stored->steps.trace.state == TASK_FAILED) {
		stored->steps.trace.state = TASK_DONE;
		text_replace(&stored->steps.trace.error, NULL);
	}
	return edit_save(&edit);
}

char *trace_without_saving(const struct store *store, struct record *record, const struct settings *settings)
{
	return trace(store, NULL, record, settings, &(bool){ false });
}
