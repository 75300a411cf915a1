/* Removes what nothing refers to any more. */
#include "retention/orphans.h"

#include "base/io.h"
#include "store/catalog.h"
#include "json/object.h"

void orphans_remove_partial(const struct store *store, const char *id)
{
	for (enum crash_file file = FILE_CORE; file <= FILE_RECORD; file++) {
		AUTO_FREE char *name = crash_file_name(id, file), *partial = partial_name(name);
		unlinkat(store->crashes_fd, partial, 0);
	}
}

static bool is_orphan(const struct store *store, const struct crash_name *parsed, const char *name)
{
	if (parsed->file == FILE_NONE)
		return false;
	if (parsed->is_partial)
		return true;

	AUTO_RECORD struct record *record = NULL;
	if (parsed->file == FILE_RECORD || record_load(store, parsed->id, RECORD_BRIEF, &record) < 0)
		return false;
	if (record->outcome == OUTCOME_CAPTURING || streq(record->core, name) || streq(record->stacks, name))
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

static void note_binaries(struct record **record, void *needed)
{
	if (!crash_has_data(*record))
		return;
	FOREACH_N(binary, (*record)->binaries.items, (*record)->binaries.count)
		json_object_set_new_nocheck(needed, binary->file ?: "", json_true());
}

/* Lists the files that no crash needs. While some record cannot be read, those are only the partial ones. */
static void find_unneeded(const struct store *store, int dir_fd, struct text_list *unneeded)
{
	AUTO_JSON json_t *needed = json_object();
	struct catalog_visit visit = {
		.part = RECORD_WHOLE, .quiet = true, .callback = note_binaries, .context = needed
	};
	bool has_read_all = catalog_each(store, &visit) >= 0 && visit.misses.unreadable + visit.misses.hidden == 0;

	AUTO_DIR DIR *dir = dir_open(dir_fd, ".");
	for (const char *name; (name = dir_next(dir));)
		if (is_partial_name(name) || (has_read_all && !json_object_get(needed, name)))
			text_list_add(unneeded, "%s", name);
}

int orphans_remove_from_binaries(const struct store *store)
{
	AUTO_CLOSE int dir_fd = store_open_folder(store, BINARIES_FOLDER);
	if (dir_fd < 0)
		return dir_fd;

	/* Handlers wait for the lock, so it is taken only when there is something to remove. */
	AUTO(text_list_free) struct text_list unneeded = { 0 };
	AUTO(lock_release) struct lock lock = { 0 };
	find_unneeded(store, dir_fd, &unneeded);
	if (unneeded.count == 0 || lock_take(&lock, store, LOCK_BINARIES, "", 0) < 0)
		return 0;

	text_list_free(&unneeded);
	find_unneeded(store, dir_fd, &unneeded);
	FOREACH_N(name, unneeded.items, unneeded.count)
		unlinkat(dir_fd, *name, 0);
	return 0;
}
