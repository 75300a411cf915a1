/* Makes the stacks and finds the binaries if the record lacks them, and then traces. */
#include "answer/stored.h"

#include "answer/trace.h"
#include "binaries/by_path.h"
#include "corefile/stacksfile.h"
#include "corefile/stored.h"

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

	struct stacks_origin origin = { .reader = view.reader, .core = &view.facts, .kind = STACKS_OF_CORE };
	if (!writable)
		return stacks_to_memory(&origin, ret);
	AUTO(writer_close) struct writer writer = WRITER_NONE;
	if (stacks_store(&writer, writable, record, &origin, UNLIMITED, SAVE_DURABLY).status != STACKS_KEPT)
		return stacks_of_file(&core, STACKS_OF_CORE, ret);
	text_replace(&record->stacks, writer.name);
	return corefile_open(ret, writer.fd, false);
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
	return trace_crash(store, record, &stacks, &view, settings);
}

char *trace_stored_crash(struct store *store, struct record *record, const struct settings *settings,
                         bool *ret_is_final)
{
	return trace(store, store, record, settings, ret_is_final);
}

char *trace_without_saving(const struct store *store, struct record *record, const struct settings *settings)
{
	return trace(store, NULL, record, settings, &(bool){ false });
}
