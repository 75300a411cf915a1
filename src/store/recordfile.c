/* The file of a crash's record: its name, loading, saving and edits. */
#include <ctype.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "store/record.h"

/* They are saved last, in this order, so that a brief load can stop where they start. */
static const char *const bulky_fields[] = { "binaries", "trace" };
#define BULK_START ",\n \"binaries\": "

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
	return faccessat(store->crashes_fd, raw, F_OK, 0) == 0 || faccessat(store->crashes_fd, packed, F_OK, 0) == 0;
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
	const char *cause = error == -EPROTONOSUPPORT            ? "it is of a newer format; upgrade corecatch"
	                    : error == -EBADMSG                  ? "it is damaged, and is left as it is"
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
