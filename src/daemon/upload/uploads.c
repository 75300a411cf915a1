/* The file is { KEY: count }, with the key that was used last at its end. */
#include "daemon/upload/uploads.h"

#include "base/io.h"
#include "base/json.h"

/* Past so many, the bug that has been quiet for longest is forgotten. */
#define MAX_KEYS 10000

/* Without a signature, the program and the signal stand for the bug. Another remote starts from 0. */
static char *make_key(const struct record *record, const char *remote)
{
	AUTO_FREE char *text = text_format("%s\n%s\n%s", remote, record->signature ?: "", record->build_id ?: "");
	if (!record->signature)
		text_append(&text, "\n%s\n%" PRIu64, record_program(record), record->signal);
	return text_format("%016" PRIx64, hash_text(text));
}

uint64_t uploads_count(const struct store *store, const struct record *record, const char *remote)
{
	AUTO_JSON json_t *counts = store_read_state(store, UPLOADS_FILE);
	AUTO_FREE char *key = make_key(record, remote);
	return object_number(counts, key, 0);
}

int uploads_add(const struct store *store, const struct record *record, const char *remote)
{
	AUTO(lock_release) struct lock lock = { 0 };
	int r = lock_take(&lock, store, LOCK_EDIT, UPLOADS_FILE, LOCK_TIMEOUT_USEC);
	if (r < 0)
		return r;

	AUTO_JSON json_t *counts = store_read_state(store, UPLOADS_FILE);
	AUTO_FREE char *key = make_key(record, remote);
	uint64_t count = object_number(counts, key, 0);
	json_object_del(counts, key);
	object_set_number(counts, key, count + 1);
	if (json_object_size(counts) > MAX_KEYS)
		json_object_del(counts, json_object_iter_key(json_object_iter(counts)));

	AUTO_FREE char *text = must(json_dumps(counts, JSON_COMPACT));
	return replace_file(store->root_fd, UPLOADS_FILE, text, 0600);
}
