/* Reading the files of bugs. */
#include "store/bug_files.h"

#include "base/io.h"
#include "base/units.h"

/* Before this version of signatures, all services shared a bug. */
#define FIRST_VERSION_BY_SERVICE 4

char *bug_key_of(const struct record *record)
{
	AUTO_FREE char *service = record_service(record);
	if (is_empty(record->signature)) {
		AUTO_FREE char *text = text_format("%s\n%s\n%" PRIu64, service, record_program(record), record->signal);
		return text_format("-%016" PRIx64, hash_text(text));
	}
	char *key = text_escape(record->signature);
	if (known_or(record->signature_version, 1) >= FIRST_VERSION_BY_SERVICE)
		text_append(&key, ":%016" PRIx64, hash_text(service));
	return key;
}

char *bug_signature_in(const char *key)
{
	return must(strndup(key, strcspn(key, ":")));
}

static uint64_t hash_bug(const char *file_name, const char *key)
{
	return hash_bytes(hash_text(file_name), key, strlen(key));
}

uint64_t bug_hash_of(const struct record *record)
{
	AUTO_FREE char *name = bug_file_name(record), *key = bug_key_of(record);
	return hash_bug(name, key);
}

int bug_file_read(const struct store *store, const char *name, json_t **ret)
{
	AUTO_CLOSE int dir_fd = open_at(store->root_fd, BUGS_FOLDER, O_PATH | O_DIRECTORY | O_NOFOLLOW, 0);
	if (dir_fd < 0)
		return dir_fd;
	AUTO_CLOSE int fd = open_regular(dir_fd, name, O_RDONLY);
	if (fd < 0)
		return fd;
	return object_read(fd, 2 * RECORD_MAX_BYTES, ret);
}

const char *bug_file_resolve(const json_t *file, const char *key)
{
	return json_string_value(json_object_get(json_object_get(file, "renamed"), key)) ?: key;
}

json_t *bug_file_find(const json_t *file, const char *key)
{
	json_t *bug = json_object_get(json_object_get(file, "bugs"), bug_file_resolve(file, key));
	if (!json_is_object(bug))
		return NULL;
	return bug;
}

static bool is_settled(const json_t *bug)
{
	const char *state = object_text(bug, "state");
	return streq(state, "known") || (streq(state, "fixed") && !json_object_get(bug, "regressed_usec"));
}

struct map bugs_find_settled(const struct store *store)
{
	static const char *const parts[] = { "bugs", "renamed" };

	struct map settled = { 0 };
	AUTO_DIR DIR *dir = dir_open(store->root_fd, BUGS_FOLDER);
	for (const char *name; dir && (name = dir_next(dir));) {
		AUTO_JSON json_t *file = NULL;
		if (bug_file_read(store, name, &file) < 0)
			continue;
		const char *key;
		json_t *value;
		FOREACH(part, parts)
			json_object_foreach(json_object_get(file, *part), key, value)
				if (is_settled(bug_file_find(file, key)))
					map_add(&settled, hash_label(hash_bug(name, key)).text);
	}
	return settled;
}
