/* Checks the access to an older crash against its auxiliary vector. */
#include "store/old_access.h"
#include <elf.h>

#include "base/io.h"
#include "store/catalog.h"
#include "store/corefile/view.h"
#include "store/files.h"

bool old_access_is_unchecked(const struct record *record)
{
	return record->access == ACCESS_UNCHECKED && crash_has_data(record) && record_allowed_user(record) != NO_USER &&
	       record_allowed_user(record) != 0;
}

static bool was_started_as_its_user(const struct core_summary *core, const struct record *record)
{
	const struct {
		uint64_t type, value;
	} expected[] = {
		{ AT_UID, record->uid },  { AT_EUID, record->uid }, { AT_GID, record->gid },
		{ AT_EGID, record->gid }, { AT_SECURE, 0 },
	};
	FOREACH(entry, expected)
		if (auxv_find(core->auxv, core->auxv_bytes, core->word_bytes, entry->type) != entry->value)
			return false;
	return true;
}

/* Gives an enum access, or -errno for a failure that may pass. */
static int judge(const struct store *store, const struct record *record)
{
	AUTO(corefile_close) struct corefile file = COREFILE_NONE;
	AUTO(core_view_close) struct core_view view = { 0 };
	int r;
	if (crash_stacks(record))
		r = corefile_open_stacks(&file, store, record);
	else
		r = corefile_open_core(&file, store, record);
	if (r >= 0)
		r = core_view_open(&view, &file);

	bool is_damaged = r == -EBADMSG || r == -ENOEXEC || r == -ENODATA || r == -E2BIG;
	if (r < 0 && !is_damaged)
		return r;
	if (r >= 0 && was_started_as_its_user(&view.facts.summary, record))
		return ACCESS_USER;
	return ACCESS_ROOT;
}

/* A binary is kept once for all who ran it. Its name is emptied in this list if another crash of the user's has it. */
static void spare_shared_binaries(struct record *other, void *context)
{
	struct record *record = context;
	if (streq(other->id, record->id) || record_allowed_user(other) != record->uid)
		return;
	FOREACH_N(theirs, other->binaries.items, other->binaries.count)
		FOREACH_N(ours, record->binaries.items, record->binaries.count)
			if (streq(ours->file, theirs->file))
				text_replace(&ours->file, NULL);
}

static int take_access_back(const struct store *store, struct record *record)
{
	for (enum crash_file file = FILE_CORE; file < FILE_RECORD; file++) {
		AUTO_FREE char *name = crash_file_name(record->id, file);
		int r = store_revoke(store->crashes_fd, name, record->uid);
		if (r < 0)
			return r;
	}

	struct catalog_visit visit = {
		.part = RECORD_SUMMARY, .quiet = true, .callback = spare_shared_binaries, .context = record
	};
	catalog_each(store, &visit);
	AUTO_CLOSE int binaries_fd = store_open_folder(store, BINARIES_FOLDER);
	FOREACH_N(binary, record->binaries.items, record->binaries.count)
		if (binary->file && !strchr(binary->file, '/'))
			store_revoke(binaries_fd, binary->file, record->uid);
	return 0;
}

int old_access_check(const struct store *store, struct record *record)
{
	int access = judge(store, record);
	if (access < 0)
		return access;

	AUTO_RECORD struct record *copy = record_copy(record);
	AUTO(edit_end) struct edit edit = { 0 };
	int r = 0;
	if (access == ACCESS_ROOT)
		r = take_access_back(store, copy);
	if (r >= 0)
		r = edit_begin(&edit, store, record->id);
	if (r < 0)
		return r;
	record->access = edit.record->access = access;
	return edit_save(&edit);
}
