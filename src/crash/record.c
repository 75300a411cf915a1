/* Making a record, and the questions that many parts ask of one. */
#include "crash/record.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/io.h"
#include "crash/fields.h"
#include "process/program.h"
#include "process/service.h"

const char *const outcome_names[] = {
	"unknown", "capturing", "complete", "truncated", "stacks", "skipped", "failed", NULL,
};
const char *const kind_names[] = { "crash", "snapshot", "oom", NULL };
const char *const novelty_names[] = { "unknown", "new", "regressed", "repeat", NULL };
const char *const access_names[] = { "unchecked", "root", "user", NULL };
const char *const thread_state_names[] = { "waiting", "running", "stuck", "stopped", "frozen", NULL };
const char *const task_state_names[] = { "new", "pending", "done", "failed", NULL };

struct record *record_new(uint64_t time_usec)
{
	struct record *record = must(calloc(1, sizeof(*record)));
	fields_init(record_fields, record);
	record->format = RECORD_FORMAT;
	record->time_usec = time_usec / SEC * SEC;
	record->received_usec = clock_realtime();
	record->disk_bytes = 0;
	record_set_outcome(record, OUTCOME_CAPTURING, "The capture is under way.");
	return record;
}

struct record *record_copy(const struct record *record)
{
	struct record *copy = must(malloc(sizeof(*copy)));
	*copy = *record;
	fields_unshare(record_fields, copy);
	return copy;
}

void record_free(struct record **record)
{
	if (*record)
		fields_free(record_fields, *record);
	free(TAKE(*record, NULL));
}

void record_forget_store(struct record *record)
{
	AUTO_RECORD struct record *blank = record_new(0);
	SWAP(record->core, blank->core);
	SWAP(record->stacks, blank->stacks);
	SWAP(record->hs_err, blank->hs_err);
	SWAP(record->binaries, blank->binaries);
	SWAP(record->debug_files, blank->debug_files);
	SWAP(record->steps, blank->steps);
	SWAP(record->hooks, blank->hooks);
	SWAP(record->upload, blank->upload);
	SWAP(record->sentry, blank->sentry);
	record->novelty = NOVELTY_UNKNOWN;
	record->captured_as = blank->captured_as;
	record->disk_bytes = UNKNOWN;
	record->pinned = record->evicted = record->uncounted = record->past_burst = record->binaries_by_path = false;
}

void record_forget_values(struct record *record)
{
	AUTO_RECORD struct record *blank = record_new(0);
	SWAP(record->values, blank->values);
}

void record_set_outcome(struct record *record, enum outcome outcome, const char *reason)
{
	record->outcome = outcome;
	text_replace(&record->reason, reason);
}

struct binary *record_add_binary(struct record *record, const char *path, struct range memory)
{
	struct binary *binary = APPEND(record->binaries.items, record->binaries.count);
	fields_init(binary_fields, binary);
	binary->path = text_copy(path);
	binary->memory = memory;
	return binary;
}

struct binary *record_add_debug_file(struct record *record, const char *path)
{
	struct binary *file = APPEND(record->debug_files.items, record->debug_files.count);
	fields_init(binary_fields, file);
	file->path = text_copy(path);
	return file;
}

struct activity *record_add_activity(struct record *record, uint64_t tid)
{
	struct activity *activity = APPEND(record->activities.items, record->activities.count);
	fields_init(activity_fields, activity);
	activity->tid = tid;
	return activity;
}

struct task *record_find_hook(const struct record *record, const char *name)
{
	FOREACH_N(hook, record->hooks.items, record->hooks.count)
		if (streq(hook->name, name))
			return hook;
	return NULL;
}

struct task *record_add_hook(struct record *record, const char *name)
{
	struct task *hook = record_find_hook(record, name);
	if (hook)
		return hook;

	hook = APPEND(record->hooks.items, record->hooks.count);
	fields_init(delivery_fields, hook);
	hook->name = text_copy(name);
	hook->state = TASK_PENDING;
	return hook;
}

char *crash_id_make(const struct record *record, unsigned number)
{
	AUTO_FREE char *comm = text_copy("unknown");
	if (!is_empty(record->process.comm))
		text_replace(&comm, record->process.comm);
	for (char *character = comm; *character; character++)
		if (!isalnum((unsigned char)*character) && !strchr("-_+.", *character))
			*character = '_';

	char *id = text_format("%s-%s-%" PRIu64, time_label_compact(record_time(record)).text, comm,
	                       known_or(record->pid, 0));
	if (number > 1)
		text_append(&id, "-%u", number);
	return id;
}

uint64_t record_time(const struct record *record)
{
	return known_or(record->time_usec, 0);
}

uint64_t record_arrival(const struct record *record, uint64_t now_usec)
{
	uint64_t usec = known_or(record->received_usec, 0) ?: record_time(record);
	/* The clock was wrong. Taken at its word, the crash would be the newest for years. */
	if (usec > add_or_max(now_usec, DAY))
		return 0;
	return usec;
}

uid_t record_allowed_user(const struct record *record)
{
	bool is_its_own = record->access == ACCESS_USER;
	/* The record of an OOM kill has none of the process's memory. */
	if (record->access == ACCESS_UNCHECKED)
		is_its_own = record->dumpable == 1 || record->kind == KIND_OOM;
	if (!is_its_own || record->uid >= NO_USER || record_is_imported(record))
		return NO_USER;
	return record->uid;
}

const char *record_executable(const struct record *record)
{
	if (!is_empty(record->process.exe))
		return record->process.exe;
	return record->process.comm ?: "";
}

const char *record_program(const struct record *record)
{
	return record->identity.program ?: record_executable(record);
}

char *record_service(const struct record *record)
{
	if (record->identity.service)
		return text_copy(record->identity.service);
	return service_from_cgroup(&record->cgroup, &record->pod) ?: text_copy(program_name(record_program(record)));
}

const char *record_build_id(const struct record *record)
{
	if (program_is_script(record->identity.program, record->process.exe))
		return record->script_id;
	return record->build_id;
}

uint64_t record_build(const struct record *record)
{
	uint64_t hash = 0;
	if (!is_empty(record_build_id(record)))
		hash = hash_text(record_build_id(record));
	FOREACH_N(id, record->code_ids.items, record->code_ids.count)
		hash ^= hash_text(*id);
	return hash;
}

bool record_has_known_core(const struct record *record)
{
	return record->outcome == OUTCOME_COMPLETE || record->outcome == OUTCOME_TRUNCATED;
}

bool record_is_selftest(const struct record *record)
{
	return record->uid == 0 && streq(record->process.comm, RECORD_SELFTEST_COMM) &&
	       streq(path_basename(record->process.exe ?: ""), "corecatch") && is_empty(record->cgroup.container_id);
}

bool record_is_imported(const struct record *record)
{
	return record->imported_usec != UNKNOWN;
}

bool task_is_open(const struct record *record, const struct task *task)
{
	return record->outcome != OUTCOME_CAPTURING && task->state != TASK_DONE && task->state != TASK_FAILED;
}
