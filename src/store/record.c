/* The fields of a crash's record. */
#include "store/record.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

const char *const outcome_names[] = { "capturing", "complete", "truncated", "stacks", "skipped", "failed", NULL };

json_t *record_new(uint64_t time_usec)
{
	static const char *const fields[] = {
		"format", "id",      "time",       "pid",        "uid",      "gid",       "signal",         "comm",
		"exe",    "cmdline", "unit",       "cgroup",     "hostname", "boot_id",   "outcome",        "reason",
		"core",   "stacks",  "core_bytes", "disk_bytes", "method",   "hold_usec", "released_early", "signature",
	};

	json_t *record = must(json_object());
	FOREACH(field, fields)
		json_object_set_new(record, *field, json_null());
	object_set_number(record, "format", RECORD_FORMAT);
	object_set_text(record, "time", time_label(time_usec).text);
	object_set_number(record, "received_usec", clock_realtime());
	object_set_number(record, "disk_bytes", 0);
	object_set_flag(record, "released_early", false);
	record_set_outcome(record, OUTCOME_CAPTURING, "The capture is under way.");
	return record;
}

const char *record_id(const json_t *record)
{
	return object_text(record, "id");
}

uint64_t record_time(const json_t *record)
{
	struct tm tm = { 0 };
	return strptime(object_text(record, "time"), "%Y-%m-%dT%H:%M:%S", &tm) && tm.tm_year >= 70 ? timegm(&tm) * SEC
	                                                                                           : 0;
}

enum outcome record_outcome(const json_t *record)
{
	for (enum outcome outcome = 0; outcome_names[outcome]; outcome++)
		if (object_is(record, "outcome", outcome_names[outcome]))
			return outcome;
	return OUTCOME_FAILED;
}

void record_set_outcome(json_t *record, enum outcome outcome, const char *reason)
{
	object_set_text(record, "outcome", outcome_names[outcome]);
	object_set_text(record, "reason", reason);
}

uid_t record_reader(const json_t *record)
{
	return object_number(record, "dumpable", 0) == 1 ? (uid_t)object_number(record, "uid", NO_READER) : NO_READER;
}

const char *record_program(const json_t *record)
{
	return object_text(record, *object_text(record, "exe") ? "exe" : "comm");
}

const char *record_file(const json_t *record, const char *key)
{
	const char *name = object_text(record, key), *suffix = text_after(name, record_id(record)) ?: "";
	if (streq(key, "stacks"))
		return streq(suffix, ".stacks") ? name : NULL;
	return streq(suffix, ".core") || streq(suffix, ".core.zst") ? name : NULL;
}

bool record_has_data(const json_t *record)
{
	return record_file(record, "core") || record_file(record, "stacks");
}

bool record_is_selftest(const json_t *record)
{
	return object_number(record, "uid", UNKNOWN) == 0 && object_is(record, "comm", RECORD_SELFTEST_COMM) &&
	       streq(path_basename(object_text(record, "exe")), "corecatch") && !*object_text(record, "container_id");
}

bool record_awaits_upload(const json_t *record, const struct settings *settings)
{
	bool has_files =
		settings->upload == UPLOAD_STACKS ? record_file(record, "stacks") != NULL : record_has_data(record);
	return settings->upload_to && settings->upload != UPLOAD_NO && has_files && !record_is_selftest(record) &&
	       !object_is(json_object_get(record, "upload"), "state", "done");
}

void record_drop_file(json_t *record, const char *key, const char *reason)
{
	object_set_text(record, key, NULL);
	if (record_file(record, "core"))
		return;

	if (!json_object_get(record, "captured_as"))
		object_set_text(record, "captured_as", object_text(record, "outcome"));
	object_set_number(record, "disk_bytes", 0);
	record_set_outcome(record, record_has_data(record) ? OUTCOME_STACKS : OUTCOME_SKIPPED, reason);
}

bool record_drop_missing(const struct store *store, json_t *record)
{
	static const char *const files[][2] = {
		{ "stacks", "The stacks are gone: their file was deleted from the store." },
		{ "core", "The core is gone: its file was deleted from the store." },
	};

	bool dropped = false;
	FOREACH(file, files) {
		const char *name = record_file(record, (*file)[0]);
		if (name && faccessat(store->crashes_fd, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT) {
			record_drop_file(record, (*file)[0], (*file)[1]);
			dropped = true;
		}
	}
	return dropped;
}

json_t *record_present(const struct store *store, const json_t *record)
{
	static const char *const keys[] = { "core", "stacks" };

	json_t *copy = must(json_copy((json_t *)record));
	FOREACH(key, keys) {
		const char *name = record_file(record, *key);
		object_give_text(copy, *key, name ? text_format("%s/crashes/%s", store->path, name) : NULL);
	}
	return copy;
}
