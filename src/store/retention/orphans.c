/* Removes what nothing refers to any more. */
#include "store/retention/orphans.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "store/catalog.h"
#include "store/records.h"

void orphans_remove_partial(const struct store *store, const char *id)
{
	for (enum crash_file file = FILE_CORE; file <= FILE_RECORD; file++) {
		AUTO_FREE char *name = crash_file_name(id, file), *partial = partial_name(name);
		unlinkat(store->crashes_fd, partial, 0);
	}
}

/* Another machine's handler may be about to rename it, and until then nothing tells whose it is. */
static bool may_be_first_record(const struct store *store, const char *name)
{
	struct stat file;
	return !store->is_local && fstatat(store->crashes_fd, name, &file, AT_SYMLINK_NOFOLLOW) >= 0 &&
	       file.st_mtime * SEC + STILL_USEC > clock_realtime();
}

static bool is_orphan(const struct store *store, const struct crash_name *parsed, const char *name)
{
	if (parsed->file == FILE_NONE)
		return false;

	AUTO_RECORD struct record *record = NULL;
	bool is_record = parsed->file == FILE_RECORD;
	if (!is_record || parsed->is_partial)
		record_load(store, parsed->id, RECORD_BRIEF, &record);
	if (record && crash_is_anothers(store, record))
		return false;
	if (parsed->is_partial)
		return record || !is_record || !may_be_first_record(store, name);
	if (!record)
		return false;
	if (record->outcome == OUTCOME_CAPTURING || streq(record->core, name) || streq(record->stacks, name) ||
	    streq(record->hs_err, name))
		return false;
	/* Of a raw core and its compressed copy, never remove the only one. */
	return !crash_refresh(store, record);
}

int orphans_remove_from_crashes(const struct store *store)
{
	AUTO_DIR DIR *dir = dir_open(store->crashes_fd, ".");
	if (!dir)
		return last_error();

	for (const char *name; (name = dir_next(dir));) {
		AUTO(crash_name_free) struct crash_name parsed = crash_name_parse(name);
		if (!is_orphan(store, &parsed, name))
			continue;

		/* It may only have looked so, in the middle of someone's work. Look again with the locks. */
		AUTO(lock_release) struct lock busy = { 0 }, edit = { 0 };
		if (lock_take(&busy, store, LOCK_BUSY, parsed.id, 0) >= 0 &&
		    lock_take(&edit, store, LOCK_EDIT, parsed.id, 0) >= 0 && is_orphan(store, &parsed, name))
			unlinkat(store->crashes_fd, name, 0);
	}
	return 0;
}

struct search {
	const struct store *store;
	struct map *unneeded; /* by name */
	bool is_in_doubt;
};

static void strike_needed(struct record *record, void *context)
{
	struct search *search = context;
	/* It names the binaries that it is keeping only once its capture, or its first trace, has ended. */
	if (record->outcome == OUTCOME_CAPTURING || (record->binaries.count == 0 && crash_has_data(record)))
		search->is_in_doubt |= crash_is_anothers(search->store, record);

	bool names_any = false;
	FOREACH_N(binary, record->binaries.items, record->binaries.count)
		names_any |= map_find(search->unneeded, binary->file ?: "") != NULL;
	if (!names_any)
		return;

	/* Its files may have been evicted a moment ago, before the record says so. */
	crash_refresh(search->store, record);
	if (crash_has_data(record))
		FOREACH_N(binary, record->binaries.items, record->binaries.count)
			map_remove(search->unneeded, binary->file ?: "");
}

/* Takes from the names those that some crash needs. While a record cannot be read, only partial files are left. */
static void keep_unneeded(const struct store *store, struct map *names)
{
	if (names->count == 0)
		return;
	struct search search = { .store = store, .unneeded = names };
	struct catalog_visit visit = {
		.part = RECORD_SUMMARY, .quiet = true, .callback = strike_needed, .context = &search
	};
	bool has_read_all = catalog_each(store, &visit) >= 0 && visit.misses.unreadable + visit.misses.hidden == 0;

	AUTO(map_free) struct map found = TAKE(*names, (struct map){ 0 });
	FOREACH_ENTRY(name, &found)
	if (!search.is_in_doubt && (has_read_all || is_partial_name(name->key)))
		map_add(names, name->key);
}

int orphans_remove_binaries(const struct store *store, const struct map *names)
{
	if (names->count == 0)
		return 0;
	AUTO_CLOSE int dir_fd = store_open_folder(store, BINARIES_FOLDER);
	if (dir_fd < 0)
		return dir_fd;

	/* With its lock taken, no crash can come to need a binary. Only then do the records tell the whole truth. */
	AUTO_FREE struct lock *locks = NULL;
	size_t lock_count = 0;
	AUTO(map_free) struct map unneeded = { 0 };
	FOREACH_ENTRY(name, names)
	{
		AUTO_FREE char *whole = whole_name(name->key);
		if (lock_take(APPEND(locks, lock_count), store, LOCK_BINARY, whole, 0) >= 0)
			map_add(&unneeded, name->key);
	}
	keep_unneeded(store, &unneeded);

	FOREACH_ENTRY(name, &unneeded)
	unlinkat(dir_fd, name->key, 0);
	FOREACH_N(lock, locks, lock_count)
		lock_release(lock);
	return 0;
}

int orphans_remove_from_binaries(const struct store *store)
{
	AUTO_CLOSE int dir_fd = store_open_folder(store, BINARIES_FOLDER);
	if (dir_fd < 0)
		return dir_fd;

	AUTO(map_free) struct map found = { 0 };
	AUTO_DIR DIR *dir = dir_open(dir_fd, ".");
	for (const char *name; (name = dir_next(dir));)
		map_add(&found, name);
	/* Storers wait for the locks, so only those are taken that seem to be unneeded. */
	keep_unneeded(store, &found);
	return orphans_remove_binaries(store, &found);
}
