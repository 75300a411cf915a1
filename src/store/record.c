/* A crash's record: its fields, and its file. */
#include "store/record.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"

const char *const outcome_names[] = { "capturing", "complete", "truncated", "stacks",
	                              "skipped",   "failed",   NULL };

/* They are saved last, in this order, so that a brief load can stop where they start. */
static const char *const bulky_fields[] = { "binaries", "trace" };
#define BULK_START ",\n \"binaries\": "

json_t *record_new(uint64_t time_usec)
{
	static const char *const fields[] = {
		"format", "id",        "time",           "pid",        "uid",
		"gid",    "signal",    "comm",           "exe",        "cmdline",
		"unit",   "cgroup",    "hostname",       "boot_id",    "outcome",
		"reason", "core",      "stacks",         "core_bytes", "disk_bytes",
		"method", "hold_usec", "released_early", "signature",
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

int record_take_id(const struct store *store, json_t *record, struct lock *ret_busy)
{
	AUTO_FREE char *comm = object_bytes(record, "comm");
	for (char *c = comm; *c; c++)
		if (!isalnum((unsigned char)*c) && !strchr("-_+.", *c))
			*c = '_';
	AUTO_FREE char *stem = text_format("%s-%s-%" PRIu64, time_label_compact(record_time(record)).text,
	                                   *comm ? comm : "unknown", object_number(record, "pid", 0));

	for (unsigned n = 1;; n++) {
		AUTO_FREE char *id = n == 1 ? text_copy(stem) : text_format("%s-%u", stem, n);
		AUTO_FREE char *name = text_format("%s.json", id);
		int r = lock_take(ret_busy, store, LOCK_BUSY, id, 0);
		if (r == -EAGAIN)
			continue;
		if (r >= 0 && faccessat(store->crashes_fd, name, F_OK, AT_SYMLINK_NOFOLLOW) >= 0) {
			lock_release(ret_busy);
			continue;
		}
		if (r >= 0 && errno != ENOENT)
			return last_error();
		if (r >= 0)
			object_set_text(record, "id", id);
		return r;
	}
}

const char *record_id(const json_t *record)
{
	return object_text(record, "id");
}

uint64_t record_time(const json_t *record)
{
	struct tm tm = { 0 };
	return strptime(object_text(record, "time"), "%Y-%m-%dT%H:%M:%S", &tm) && tm.tm_year >= 70
	               ? timegm(&tm) * SEC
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
	return object_number(record, "dumpable", 0) == 1 ? (uid_t)object_number(record, "uid", NO_READER)
	                                                 : NO_READER;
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
	return object_number(record, "uid", UNKNOWN) == 0 &&
	       object_is(record, "comm", RECORD_SELFTEST_COMM) &&
	       streq(path_basename(object_text(record, "exe")), "corecatch") &&
	       !*object_text(record, "container_id");
}

bool record_awaits_upload(const json_t *record, const struct settings *settings)
{
	bool has_files = settings->upload == UPLOAD_STACKS ? record_file(record, "stacks") != NULL
	                                                   : record_has_data(record);
	return settings->upload_to && settings->upload != UPLOAD_NO && has_files &&
	       !record_is_selftest(record) && !object_is(json_object_get(record, "upload"), "state", "done");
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
		if (name && faccessat(store->crashes_fd, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
		    errno == ENOENT) {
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

int record_parse(char *text, size_t length, const char *id, enum record_part part, json_t **ret)
{
	/* No string holds a raw line break, and only the outermost keys are indented by one. */
	char *bulk = part == RECORD_BRIEF && text_ends_with(text, "\n}\n") ? strstr(text, BULK_START) : NULL;
	if (bulk) {
		*bulk = '}';
		length = bulk + 1 - text;
	}

	AUTO_JSON json_t *record = json_loadb(text, length, 0, NULL);
	uint64_t format = object_number(record, "format", 0);
	if (format > RECORD_FORMAT)
		return -EPROTONOSUPPORT;
	if (format == 0 || !object_is(record, "id", id))
		return -EBADMSG;
	*ret = TAKE(record, NULL);
	return 0;
}

/*
 * A first record is not synced while the process is held, so a power loss can leave it empty, or all
 * zeros. That is a capture that died, and its ID tells when, and whose.
 */
static int record_revive(const char *id, json_t **ret)
{
	struct tm tm = { 0 };
	const char *comm = strptime(id, "%Y%m%dT%H%M%SZ-", &tm), *dash = comm ? strrchr(comm, '-') : NULL;
	uint64_t pid;
	if (!dash || !text_to_number(dash + 1, &pid) || tm.tm_year < 70)
		return -EBADMSG;

	*ret = record_new(timegm(&tm) * SEC);
	object_set_text(*ret, "id", id);
	object_set_number(*ret, "pid", pid);
	object_set_number(*ret, "received_usec", 0);
	object_give_text(*ret, "comm", must(strndup(comm, dash - comm)));
	return 0;
}

/* A record is synced before its core is named, so a blank one beside a core was damaged in another way. */
static bool has_finished_core(const struct store *store, const char *id)
{
	AUTO_FREE char *raw = text_format("%s.core", id), *packed = text_format("%s.core.zst", id);
	return faccessat(store->crashes_fd, raw, F_OK, 0) == 0 ||
	       faccessat(store->crashes_fd, packed, F_OK, 0) == 0;
}

int record_load(const struct store *store, const char *id, enum record_part part, json_t **ret)
{
	if (!*id || strchr(id, '/'))
		return -ENOENT;

	AUTO_FREE char *name = text_format("%s.json", id), *text = NULL;
	AUTO_CLOSE int fd = open_regular(store->crashes_fd, name, O_RDONLY);
	ssize_t length = fd < 0 ? fd : read_text(fd, RECORD_MAX_BYTES + 1, &text);
	if (length < 0)
		return length;
	if (is_zero(text, length) && !has_finished_core(store, id))
		return record_revive(id, ret);
	return (size_t)length > RECORD_MAX_BYTES ? -EFBIG : record_parse(text, length, id, part, ret);
}

void record_log_failure(const struct store *store, const char *id, int error)
{
	const char *cause = error == -EPROTONOSUPPORT ? "it is of a newer format; upgrade corecatch"
	                    : error == -EBADMSG       ? "it is damaged, and is left as it is"
	                    : error == -ELOOP || error == -EBADF ? "it is not a plain file"
	                                                         : strerror(-error);
	log_line(LOG_WARNING, "%s/crashes/%s.json cannot be read: %s.", store->path, id, cause);
}

static char *record_serialize(json_t *record)
{
	FOREACH(field, bulky_fields) {
		json_t *value = json_incref(json_object_get(record, *field));
		json_object_del(record, *field);
		if (value)
			json_object_set_new(record, *field, value);
	}
	char *text = must(json_dumps(record, JSON_INDENT(1)));
	text_append(&text, "\n");
	return text;
}

int record_save(const struct store *store, json_t *record, bool durable)
{
	AUTO_FREE char *text = record_serialize(record), *name = text_format("%s.json", record_id(record));
	AUTO_FREE char *partial = text_format("%s.partial", name);
	if (strlen(text) > RECORD_MAX_BYTES)
		return -EFBIG;

	AUTO_CLOSE int fd = store_create_file(store, store->crashes_fd, partial, record_reader(record));
	int r = fd < 0 ? fd : write_all(fd, text, strlen(text));
	if (r >= 0 && durable)
		r = file_sync(fd);
	if (r >= 0 && renameat(store->crashes_fd, partial, store->crashes_fd, name) < 0)
		r = last_error();
	if (r < 0) {
		unlinkat(store->crashes_fd, partial, 0);
		return r;
	}
	return durable ? file_sync(store->crashes_fd) : 0;
}

int edit_begin(struct edit *edit, const struct store *store, const char *id)
{
	*edit = (struct edit){ 0 };
	int r = lock_take(&edit->lock, store, LOCK_EDIT, id, LOCK_PATIENCE_USEC);
	return r < 0 ? r : record_load(store, id, RECORD_WHOLE, &edit->record);
}

int edit_save(struct edit *edit)
{
	return record_save(edit->lock.store, edit->record, true);
}

void edit_end(struct edit *edit)
{
	json_decref(TAKE(edit->record, NULL));
	lock_release(&edit->lock);
}

int record_patch(const struct store *store, const char *id, json_t *patch)
{
	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, store, id);
	if (r < 0)
		return r;
	json_object_update_recursive(edit.record, patch);
	return edit_save(&edit);
}
