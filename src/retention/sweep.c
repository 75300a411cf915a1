/* Removes what nothing refers to any more. */
#include "retention/sweep.h"

#include "base/io.h"
#include "base/text.h"
#include "store/catalog.h"

/* Of every file that a crash may have beside its record. */
static const char *const suffixes[] = {
	".core", ".core.zst", ".stacks", ".core.partial", ".core.zst.partial", ".stacks.partial", ".json.partial",
};

void sweep_unfinished(const struct store *store, const char *id)
{
	FOREACH(suffix, suffixes) {
		AUTO_FREE char *name = text_format("%s%s", id, *suffix);
		if (text_ends_with(name, ".partial"))
			unlinkat(store->crashes_fd, name, 0);
	}
}

/* The crash that a file belongs to, or NULL for a file that is not ours. */
static char *id_of_file(const char *name)
{
	FOREACH(suffix, suffixes)
		if (text_ends_with(name, *suffix))
			return must(strndup(name, strlen(name) - strlen(*suffix)));
	return NULL;
}

static bool is_leftover(const struct store *store, const char *id, const char *name)
{
	if (text_ends_with(name, ".partial"))
		return true;

	AUTO_JSON json_t *record = NULL;
	if (record_load(store, id, RECORD_BRIEF, &record) < 0 || record_outcome(record) == OUTCOME_CAPTURING ||
	    object_is(record, "core", name) || object_is(record, "stacks", name))
		return false;
	/* Of a raw core and its compressed twin, never remove the only one. */
	return !record_drop_missing(store, record);
}

int sweep_crashes(const struct store *store)
{
	AUTO_DIR DIR *dir = dir_open(store->crashes_fd, ".");
	if (!dir)
		return last_error();

	for (const char *name; (name = dir_next(dir));) {
		AUTO_FREE char *id = id_of_file(name);
		if (!id || !is_leftover(store, id, name))
			continue;

		/* It may only have looked so, in the middle of someone's work. Look again with the locks. */
		AUTO(lock_release) struct lock busy = { 0 }, edit = { 0 };
		if (lock_take(&busy, store, LOCK_BUSY, id, 0) >= 0 && lock_take(&edit, store, LOCK_EDIT, id, 0) >= 0 &&
		    is_leftover(store, id, name))
			unlinkat(store->crashes_fd, name, 0);
	}
	return 0;
}

static void note_binaries(json_t *record, void *needed)
{
	size_t i;
	json_t *entry;
	if (record_has_data(record))
		json_array_foreach(json_object_get(record, "binaries"), i, entry)
			json_object_set_new(needed, object_text(entry, "file"), json_true());
}

/* Adds to needed, and says whether every record was read. */
static bool find_needed(const struct store *store, json_t *needed)
{
	struct catalog_visit visit = { RECORD_WHOLE, .quiet = true, .callback = note_binaries, .context = needed };
	return catalog_each(store, &visit) >= 0 && visit.misses.unreadable + visit.misses.hidden == 0;
}

static size_t visit_unneeded(int dir_fd, const json_t *needed, bool remove)
{
	AUTO_DIR DIR *dir = dir_open(dir_fd, ".");
	size_t count = 0;
	for (const char *name; (name = dir_next(dir));) {
		if (needed ? json_object_get(needed, name) != NULL : !text_ends_with(name, ".partial"))
			continue;
		count++;
		if (remove)
			unlinkat(dir_fd, name, 0);
	}
	return count;
}

int sweep_binaries(const struct store *store)
{
	AUTO_CLOSE int dir_fd = store_open_folder(store, "binaries");
	if (dir_fd < 0)
		return dir_fd;

	/* Handlers wait for the lock, so it is taken only when there is something to remove. */
	AUTO_JSON json_t *needed = json_object();
	bool is_certain = find_needed(store, needed);
	AUTO(lock_release) struct lock lock = { 0 };
	if (visit_unneeded(dir_fd, is_certain ? needed : NULL, false) > 0 &&
	    lock_take(&lock, store, LOCK_BINARIES, "", 0) >= 0)
		visit_unneeded(dir_fd, is_certain && find_needed(store, needed) ? needed : NULL, true);
	return 0;
}
