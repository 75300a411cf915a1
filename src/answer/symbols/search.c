/* Has the packer look at each file that may be a debug file. */
#include "answer/symbols/search.h"

#include <fts.h>

#include "base/io.h"
#include "base/log.h"
#include "store/by_path.h"

#define MAX_FILES 100000
#define PATIENCE_USEC (10 * MINUTE)

struct symbol_search search_new(const struct store *store, const struct record *record, const struct settings *settings)
{
	return (struct symbol_search){ .store = store,
		                       .record = record,
		                       .symbol_path = settings->symbol_path,
		                       .packer = READER_OF("corecatch-packer", PATIENCE_USEC) };
}

void search_close(struct symbol_search *search)
{
	reader_close(&search->packer);
	map_free(&search->found);
}

static int open_kept(const struct symbol_search *search, const char *path)
{
	FOREACH_N(file, search->record->debug_files.items, search->record->debug_files.count)
		if (streq(file->path, path))
			return binary_open(search->store, file);
	return -ENOENT;
}

int search_open(const struct symbol_search *search, const char *path)
{
	int fd = open_kept(search, path);
	if (fd < 0)
		return open_plain_file(AT_FDCWD, path);
	return fd;
}

int search_open_named(const struct symbol_search *search, const char *path)
{
	int fd = open_kept(search, path);
	if (fd < 0)
		return open_as_crashed_user(search->record, path);
	return fd;
}

static void note(struct symbol_search *search, const char *key, const char *path, uint64_t worth)
{
	struct map_entry *best = map_add(&search->found, key);
	if (best->pointer && best->number >= worth)
		return;
	free(TAKE(best->pointer, text_copy(path)));
	best->number = worth;
}

/* It takes the descriptor. */
static void look_at(struct symbol_search *search, int fd, const char *path)
{
	AUTO_CLOSE int taken_fd = fd;
	struct binary_facts facts;
	if (!binary_facts_ask(&search->packer, fd, false, &facts))
		return;
	note(search, *facts.build_id ? facts.build_id : path_basename(path), path, binary_worth(&facts));
	AUTO_FREE char *key = text_format(SEARCH_CODE_PREFIX "%s", facts.build_id);
	if (facts.has_code)
		note(search, key, path, binary_worth(&facts));
}

static void look_into_folders(struct symbol_search *search)
{
	AUTO(text_list_free) struct text_list folders = folders_split(search->symbol_path);
	*APPEND(folders.items, folders.count) = NULL;
	FTS *walk = NULL;
	if (folders.items[0])
		walk = fts_open(folders.items, FTS_LOGICAL | FTS_NOCHDIR, NULL);

	size_t count = 0;
	for (FTSENT *entry; walk && count < MAX_FILES && (entry = fts_read(walk)); count += entry->fts_info == FTS_F) {
		if (entry->fts_info == FTS_F)
			look_at(search, open_plain_file(AT_FDCWD, entry->fts_path), entry->fts_path);
		else if (entry->fts_level == FTS_ROOTLEVEL && entry->fts_errno != 0)
			log_line(LOG_WARNING, "%s of SymbolPath cannot be read: %s.", entry->fts_path,
			         strerror(entry->fts_errno));
	}
	if (count == MAX_FILES)
		log_line(LOG_WARNING, "Only the first %d files of SymbolPath are looked at.", MAX_FILES);
	if (walk)
		fts_close(walk);
}

const char *search_find(struct symbol_search *search, const char *key)
{
	if (!TAKE(search->has_looked, true)) {
		FOREACH_N(file, search->record->debug_files.items, search->record->debug_files.count)
			look_at(search, binary_open(search->store, file), file->path ?: "");
		look_into_folders(search);
	}
	return map_add(&search->found, key)->pointer;
}
