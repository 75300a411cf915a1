/* Plans evictions for a real store, and carries them out. Files go before the record says so: that needs no space. */
#include "retention/evict.h"

#include "base/clock.h"
#include "base/io.h"
#include "policy/rules.h"
#include "store/catalog.h"
#include "store/space.h"

struct listing {
	struct eviction_plan *plan;
	const struct store *store;
	const struct config *config;
	const char *except_id;
};

/* At least 1 for a file that the crash has. */
static uint64_t part_bytes(const struct store *store, const char *name)
{
	if (!name)
		return 0;
	return MAX(1U, file_disk_bytes(store->crashes_fd, name));
}

static void add_crash(struct record **found, void *context)
{
	const struct listing *listing = context;
	struct record *record = *found;
	if (streq(record->id, listing->except_id))
		return;

	crash_refresh(listing->store, record);
	struct settings settings = rule_settings(listing->config, record);
	AUTO_FREE char *name = crash_file_name(record->id, FILE_RECORD);
	*APPEND(listing->plan->crashes, listing->plan->crash_count) = (struct stored_crash){
		.id = text_copy(record->id),
		.uid = record->uid,
		.program = hash_text(record_program(record)),
		.signature = hash_text(record->signature ?: ""),
		.time_usec = record_time(record),
		.received_usec = known_or(record->received_usec, 0),
		.expires_usec = add_or_max(record->time_usec, settings.max_age_usec),
		.bytes[PART_CORE] = part_bytes(listing->store, crash_core(record)),
		.bytes[PART_STACKS] = part_bytes(listing->store, crash_stacks(record)),
		.bytes[PART_RECORD] = part_bytes(listing->store, name),
		.must_stay = record->pinned || record->outcome == OUTCOME_CAPTURING,
		.awaits_upload = crash_awaits_upload(record, &settings),
	};
}

static int list_crashes(struct listing listing)
{
	struct catalog_visit visit = {
		.part = RECORD_BRIEF, .quiet = true, .callback = add_crash, .context = &listing
	};
	return catalog_each(listing.store, &visit);
}

uint64_t folder_disk_bytes(const struct store *store, const char *folder)
{
	AUTO_CLOSE int fd = store_open_folder(store, folder);
	AUTO_DIR DIR *dir = dir_open(fd, ".");
	uint64_t bytes = 0;
	for (const char *name; (name = dir_next(dir));)
		bytes += file_disk_bytes(fd, name);
	return bytes;
}

int evictions_find(struct eviction_plan *plan, const struct store *store, const struct config *config,
                   uint64_t now_usec)
{
	struct space space;
	int r = space_measure(store, &space);
	if (r < 0)
		return r;
	r = list_crashes((struct listing){ .plan = plan, .store = store, .config = config });
	if (r < 0)
		return r;

	struct store_limits limits = {
		.now_usec = now_usec,
		.max_records = config->settings.max_records,
		.max_use_bytes = disk_size_bytes(config->settings.max_use, space.total_bytes ?: UNLIMITED),
		.other_bytes = folder_disk_bytes(store, BINARIES_FOLDER),
	};
	eviction_plan_limits(plan, limits);
	return 0;
}

static const char *pressure_describe(enum pressure pressure)
{
	static const char *const texts[] = {
		[PRESSURE_AGE] = "for being older than MaxAge",
		[PRESSURE_RECORDS] = "to keep the store within MaxRecords",
		[PRESSURE_USE] = "to keep the store within MaxUse",
		[PRESSURE_ROOM] = "to make room for a newer core above KeepFree",
	};
	return texts[pressure];
}

char *eviction_describe(const struct eviction *eviction)
{
	static const char *const parts[] = { "the core", "the stacks", "all" };
	AUTO_FREE char *id = text_printable(eviction->crash->id);
	return text_format("%s of %s (%s), %s", parts[eviction->part], id, size_label(eviction->bytes).text,
	                   pressure_describe(eviction->pressure));
}

static int remove_files(const struct store *store, const char *id, enum part part)
{
	static const enum part part_of_file[] = {
		[FILE_CORE] = PART_CORE,
		[FILE_COMPRESSED_CORE] = PART_CORE,
		[FILE_STACKS] = PART_STACKS,
		[FILE_RECORD] = PART_RECORD,
	};

	for (enum crash_file file = FILE_CORE; file <= FILE_RECORD; file++) {
		if (part != PART_RECORD && part != part_of_file[file])
			continue;
		int r = crash_file_remove(store, id, file);
		if (r < 0)
			return r;
	}
	return 0;
}

static void note_eviction(struct record *record, const struct eviction *eviction)
{
	AUTO_FREE char *why =
		text_format("%s, at %s", pressure_describe(eviction->pressure), time_label(clock_realtime()).text);
	AUTO_FREE char *reason = NULL;
	if (eviction->part == PART_CORE) {
		reason = text_format("The core was evicted %s.", why);
		crash_forget_core(record, reason);
	} else {
		/* Why there is no core is worth more than why there are no stacks, so it stays. */
		reason = text_format("%s The stacks were evicted %s.", record->reason ?: "", why);
		crash_forget_stacks(record, text_trim(reason));
	}
	record->evicted = true;
}

static int apply_one(const struct store *store, const struct eviction *eviction)
{
	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, store, eviction->crash->id);
	if (r == -ENOENT)
		return 0;
	if (r < 0 || edit.record->pinned)
		return r;

	r = remove_files(store, eviction->crash->id, eviction->part);
	if (r < 0 || eviction->part == PART_RECORD)
		return r;
	note_eviction(edit.record, eviction);
	return edit_save(&edit);
}

int evictions_apply(const struct eviction_plan *plan, const struct store *store)
{
	int first_error = 0;
	FOREACH_N(eviction, plan->evictions, plan->eviction_count) {
		int r = apply_one(store, eviction);
		if (first_error == 0)
			first_error = r;
	}
	return first_error;
}

bool evict_to_make_room(const struct store *store, const struct config *config, const struct record *record,
                        uint64_t bytes, uint64_t headroom_bytes)
{
	AUTO(eviction_plan_free) struct eviction_plan plan = { 0 };
	if (list_crashes((struct listing){ .plan = &plan, .store = store, .config = config, .except_id = record->id }) <
	    0)
		return false;
	if (!eviction_plan_room(&plan, bytes, record->uid, hash_text(record_program(record))))
		return false;
	eviction_plan_headroom(&plan, headroom_bytes);
	evictions_apply(&plan, store);
	return true;
}

int crash_remove(const struct store *store, const char *id)
{
	AUTO(lock_release) struct lock busy = { 0 };
	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, store, id);
	if (r < 0 && r != -EBADMSG)
		return r;
	if (r >= 0 && edit.record->outcome == OUTCOME_CAPTURING && lock_take(&busy, store, LOCK_BUSY, id, 0) < 0)
		return -EBUSY;
	return remove_files(store, id, PART_RECORD);
}
