/* The trace step. It first makes up for what a handler without a process could not keep: stacks and binaries. */
#include "archive/adopt.h"
#include "archive/stacksfile.h"
#include "base/child.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/steps.h"
#include "process/pod.h"
#include "trace/trace.h"

static uint64_t trace_due(const struct job *job)
{
	bool has_elf = record_file(job->record, "stacks") ||
	               (record_file(job->record, "core") && record_outcome(job->record) != OUTCOME_FAILED);
	return has_elf && step_is_open(job->record, "trace") ? 0 : NEVER;
}

static int write_to_fd(void *context, const void *data, size_t length, uint64_t offset)
{
	return pwrite_all(*(int *)context, data, length, offset);
}

/* Without room in the store, stacks in memory still give a trace. */
static int make_stacks(const struct job *job, struct corefile *ret)
{
	AUTO(corefile_close) struct corefile core = COREFILE_NONE;
	AUTO(core_view_close) struct core_view view = { 0 };
	int r = corefile_open_stored(&core, job->store, job->record, "core") ?: core_view_open(&view, &core);
	if (r < 0)
		return r;

	AUTO(stacks_free) struct stacks stacks = { &view.head, &view.notes, view.memory };
	AUTO(writer_close) struct writer writer = WRITER_NONE;
	r = stacks_store(&writer, job->store, job->record, &stacks, UNLIMITED);
	if (r >= 0)
		r = writer_sync(&writer);
	if (r >= 0)
		r = writer_publish(&writer);
	if (r >= 0) {
		object_set_text(job->record, "stacks", writer.name);
		return corefile_open(ret, writer.fd, false);
	}

	AUTO_CLOSE int fd = child_buffer("");
	int64_t size_bytes = fd < 0 ? fd : stacks_write(&stacks, (struct sink){ write_to_fd, &fd });
	return size_bytes < 0 ? (int)size_bytes : corefile_open(ret, fd, false);
}

/* Only the fields that this step has changed: the record may have been pinned or evicted meanwhile. */
static int save_changes(const struct job *job, const json_t *before)
{
	AUTO_JSON json_t *patch = json_object();
	const char *key;
	json_t *value;
	json_object_foreach(job->record, key, value)
		if (!json_equal(value, json_object_get(before, key)))
			json_object_set(patch, key, value);

	int r = record_patch(job->store, record_id(job->record), patch);
	if (r == -ENOENT)
		unlinkat(job->store->crashes_fd, record_file(job->record, "stacks") ?: "", 0);
	return r;
}

static int trace_run(struct job *job)
{
	AUTO(lock_release) struct lock busy = { 0 }, binaries = { 0 };
	int r = lock_take(&busy, job->store, LOCK_BUSY, record_id(job->record), LOCK_PATIENCE_USEC);
	if (r >= 0)
		r = lock_share(&binaries, job->store, LOCK_BINARIES, MINUTE);
	if (r >= 0)
		r = step_begin(job, "trace");
	if (r < 0)
		return r;

	AUTO_JSON json_t *before = json_deep_copy(job->record);
	pod_describe(job->config->settings.kubelet_logs, job->record); /* soon, before the pod's folders go */

	const char *file = record_file(before, "stacks") ?: object_text(before, "core");
	AUTO(corefile_close) struct corefile stacks = COREFILE_NONE;
	AUTO(core_view_close) struct core_view view = { 0 };
	r = record_file(before, "stacks") ? corefile_open_stored(&stacks, job->store, job->record, "stacks")
	                                  : make_stacks(job, &stacks);
	r = r ?: core_view_open(&view, &stacks);
	if (r >= 0 && !json_object_get(job->record, "binaries"))
		adopt_binaries(job->store, job->record, &view);

	AUTO_FREE char *failure = r < 0 ? text_copy(corefile_strerror(r))
	                                : trace_crash(job->store, job->record, &stacks, &view, &job->config->settings);
	bool is_final = r == -EBADMSG || r == -ENOEXEC || r == -ENODATA || r == -E2BIG || r == -ENOENT;
	return save_changes(job, before) ?: step_end(job, "trace", file, failure, is_final);
}

const struct step step_trace = { "trace", 2, trace_due, trace_run };
