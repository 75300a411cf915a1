/* Has the packer look at each file on the shelf. */
#include "answer/symbols/shelf.h"

#include <fts.h>

#include "base/io.h"
#include "base/log.h"
#include "store/by_path.h"

#define MAX_FILES 100000
#define PATIENCE_USEC (10 * MINUTE)

struct shelf shelf_new(const struct store *store, const struct record *record, const struct settings *settings)
{
	return (struct shelf){ .store = store,
		               .record = record,
		               .symbol_path = settings->symbol_path,
		               .packer = READER_OF("corecatch-packer", PATIENCE_USEC) };
}

void shelf_close(struct shelf *shelf)
{
	reader_close(&shelf->packer);
	json_decref(shelf->paths);
	json_decref(shelf->worths);
}

static int open_kept(const struct shelf *shelf, const char *path)
{
	FOREACH_N(file, shelf->record->debug_files.items, shelf->record->debug_files.count)
		if (streq(file->path, path))
			return binary_open(shelf->store, file);
	return -ENOENT;
}

int shelf_open(const struct shelf *shelf, const char *path)
{
	int fd = open_kept(shelf, path);
	if (fd < 0)
		return open_plain_file(AT_FDCWD, path);
	return fd;
}

int shelf_open_named(const struct shelf *shelf, const char *path)
{
	int fd = open_kept(shelf, path);
	if (fd < 0)
		return open_as_crashed_user(shelf->record, path);
	return fd;
}

static void note(struct shelf *shelf, const char *key, const char *path, uint64_t worth)
{
	if (json_object_get(shelf->paths, key) && object_number(shelf->worths, key, 0) >= worth)
		return;
	json_object_set_new_nocheck(shelf->paths, key, json_string_nocheck(path));
	json_object_set_new_nocheck(shelf->worths, key, json_integer(worth));
}

/* It takes the descriptor. */
static void look_at(struct shelf *shelf, int fd, const char *path)
{
	AUTO_CLOSE int taken_fd = fd;
	struct binary_facts facts;
	if (!binary_facts_ask(&shelf->packer, fd, false, &facts))
		return;
	note(shelf, *facts.build_id ? facts.build_id : path_basename(path), path, binary_worth(&facts));
	AUTO_FREE char *key = text_format(SHELF_CODE_PREFIX "%s", facts.build_id);
	if (facts.has_code)
		note(shelf, key, path, binary_worth(&facts));
}

static void look_into_folders(struct shelf *shelf)
{
	AUTO(text_list_free) struct text_list folders = folders_split(shelf->symbol_path);
	*APPEND(folders.items, folders.count) = NULL;
	FTS *walk = NULL;
	if (folders.items[0])
		walk = fts_open(folders.items, FTS_LOGICAL | FTS_NOCHDIR, NULL);

	size_t count = 0;
	for (FTSENT *entry; walk && count < MAX_FILES && (entry = fts_read(walk)); count += entry->fts_info == FTS_F) {
		if (entry->fts_info == FTS_F)
			look_at(shelf, open_plain_file(AT_FDCWD, entry->fts_path), entry->fts_path);
		else if (entry->fts_level == FTS_ROOTLEVEL && entry->fts_errno != 0)
			log_line(LOG_WARNING, "%s of SymbolPath cannot be read: %s.", entry->fts_path,
			         strerror(entry->fts_errno));
	}
	if (count == MAX_FILES)
		log_line(LOG_WARNING, "Only the first %d files of SymbolPath are looked at.", MAX_FILES);
	if (walk)
		fts_close(walk);
}

const char *shelf_find(struct shelf *shelf, const char *key)
{
	if (!shelf->paths) {
		shelf->paths = must(json_object());
		shelf->worths = must(json_object());
		FOREACH_N(file, shelf->record->debug_files.items, shelf->record->debug_files.count)
			look_at(shelf, binary_open(shelf->store, file), file->path ?: "");
		look_into_folders(shelf);
	}
	return json_string_value(json_object_get(shelf->paths, key));
}
