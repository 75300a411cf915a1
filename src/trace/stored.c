/* Makes the stacks and finds the binaries if the record lacks them, and then traces. */
#include "trace/stored.h"

#include "archive/by_path.h"
#include "archive/stacksfile.h"
#include "trace/trace.h"

static int make_stacks(struct store *store, struct record *record, struct corefile *ret)
{
	AUTO(corefile_close) struct corefile core = COREFILE_NONE;
	AUTO(core_view_close) struct core_view view = { 0 };
	int r = corefile_open_core(&core, store, record);
	if (r >= 0)
		r = core_view_open(&view, &core);
	if (r < 0)
		return r;

	AUTO(stacks_free) struct stacks stacks = { .head = &view.head, .notes = &view.notes, .memory = view.memory };
	AUTO(writer_close) struct writer writer = WRITER_NONE;
	/* Without room in the store, stacks in memory still give a trace. */
	if (stacks_store(&writer, store, record, &stacks, UNLIMITED, SAVE_DURABLY).status != STACKS_KEPT)
		return stacks_to_memory(&stacks, ret);
	text_replace(&record->stacks, writer.name);
	return corefile_open(ret, writer.fd, false);
}

char *trace_stored_crash(struct store *store, struct record *record, const struct settings *settings,
                         const char *tracer_path, bool *ret_is_final)
{
	AUTO(corefile_close) struct corefile stacks = COREFILE_NONE;
	AUTO(core_view_close) struct core_view view = { 0 };
	int r;
	if (crash_stacks(record))
		r = corefile_open_stacks(&stacks, store, record);
	else
		r = make_stacks(store, record, &stacks);
	if (r >= 0)
		r = core_view_open(&view, &stacks);
	if (r < 0) {
		*ret_is_final = r == -EBADMSG || r == -ENOEXEC || r == -ENODATA || r == -E2BIG || r == -ENOENT;
		return text_copy(corefile_strerror(r));
	}

	if (!record->binaries.is_present)
		binaries_keep_by_path(store, record, &view);
	return trace_crash(store, record, &stacks, &view, settings, tracer_path);
}
