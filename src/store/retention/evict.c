/* Carries out a plan of evictions. */
#include "store/retention/evict.h"

#include "base/clock.h"
#include "base/log.h"
#include "crash/rules.h"
#include "store/counters.h"
#include "store/retention/inventory.h"
#include "store/retention/orphans.h"
#include "store/space.h"

/* Saving the counters takes a sync. With one for each crash, evictions would fall behind a crash loop. */
#define COUNTED_AT_ONCE 64

static const char *pressure_describe(enum pressure pressure)
{
	static const char *const texts[] = {
		[PRESSURE_AGE] = "for being older than MaxAge",
		[PRESSURE_RECORDS] = "to keep the store within MaxRecords",
		[PRESSURE_USE] = "to keep the store within MaxUse",
		[PRESSURE_ROOM] = "to make room for a newer core above KeepFree",
		[PRESSURE_INODES] = "to free inodes for a newer crash",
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

static const enum part part_of_file[] = {
	[FILE_CORE] = PART_CORE,           [FILE_COMPRESSED_CORE] = PART_CORE,
	[FILE_STACKS] = PART_STACKS,       [FILE_COMPRESSED_STACKS] = PART_STACKS,
	[FILE_ERROR_REPORT] = PART_STACKS, [FILE_RECORD] = PART_RECORD,
};

static bool has_files(const struct store *store, const char *id, enum part part)
{
	for (enum crash_file file = FILE_CORE; file <= FILE_RECORD; file++)
		if (part == part_of_file[file] && crash_file_exists(store, id, file))
			return true;
	return false;
}

static int remove_files(const struct store *store, const char *id, enum part part)
{
	for (enum crash_file file = FILE_CORE; file <= FILE_RECORD; file++) {
		if (part != PART_RECORD && part != part_of_file[file])
			continue;
		int r = crash_file_remove(store, id, file);
		if (r < 0)
			return r;
	}
	return 0;
}

static bool some_hook_is_running(const struct store *store, const struct record *record)
{
	FOREACH_N(hook, record->hooks.items, record->hooks.count) {
		AUTO(lock_release) struct lock job = { 0 };
		if (hook->state != TASK_DONE &&
		    lock_take_job(&job, store, "hook", hook->name, record->id, 0) == -EAGAIN)
			return true;
	}
	return false;
}

/* Since the plan was made, the crash may have been pinned. Or it has been removed, and a new one has got its ID. */
static bool plan_still_holds(const struct eviction *eviction, const struct record *record)
{
	return !record->pinned && record_arrival(record, clock_realtime()) == eviction->crash->arrived_usec;
}

static int evict_whole(const struct store *store, const struct config *config, const struct eviction *eviction,
                       struct eviction_notes *notes)
{
	const char *id = eviction->crash->id;
	AUTO_RECORD struct record *record = NULL;
	int r = record_load(store, id, RECORD_BRIEF, &record);
	/* A hook may still need the files. When it ends, the daemon prunes again. */
	if (r < 0 || !plan_still_holds(eviction, record) || some_hook_is_running(store, record))
		return r;
	r = remove_files(store, id, PART_RECORD);
	if (r < 0)
		return r;

	FOREACH_N(hook, config->sections, config->section_count)
		if (hook_is_awaited(hook, record))
			map_add(&notes->skipped_hooks, hook->name)->number++;
	return 0;
}

static int evict_part(const struct store *store, const struct eviction *eviction, uint64_t planned_usec,
                      struct eviction_notes *notes)
{
	const char *id = eviction->crash->id;
	if (record_may_have_changed(store, id, planned_usec)) {
		AUTO_RECORD struct record *record = NULL;
		int r = record_load(store, id, RECORD_BRIEF, &record);
		if (r < 0 || !plan_still_holds(eviction, record) || !has_files(store, id, eviction->part))
			return r;
	}

	int r = remove_files(store, id, eviction->part);
	if (r < 0)
		return r;
	*APPEND(notes->parts, notes->part_count) =
		(struct evicted_part){ .id = text_copy(id), .part = eviction->part, .pressure = eviction->pressure };
	return 0;
}

/* A crash that the daemon has not come to yet still belongs in the totals. */
static void count_before_removal(const struct store *store, const struct eviction *evictions, size_t eviction_count)
{
	struct record *records[COUNTED_AT_ONCE];
	size_t count = 0;
	FOREACH_N(eviction, evictions, eviction_count) {
		if (eviction->part != PART_RECORD || !eviction->crash->is_uncounted)
			continue;
		/* The daemon may have counted it since the plan was made. */
		AUTO_RECORD struct record *record = NULL;
		if (record_load(store, eviction->crash->id, RECORD_BRIEF, &record) >= 0 && record->uncounted)
			records[count++] = TAKE(record, NULL);
	}
	if (count > 0)
		counters_add_all(store, records, count);
	FOREACH_N(record, records, count)
		record_free(record);
}

int evictions_remove_files(const struct eviction_plan *plan, const struct store *store, const struct config *config,
                           uint64_t planned_usec, struct eviction_notes *notes)
{
	int first_error = 0;
	FOREACH_N(eviction, plan->evictions, plan->eviction_count) {
		size_t done = eviction - plan->evictions;
		if (done % COUNTED_AT_ONCE == 0)
			count_before_removal(store, eviction, MIN(COUNTED_AT_ONCE, plan->eviction_count - done));

		AUTO(lock_release) struct lock lock = { 0 };
		int r = lock_take(&lock, store, LOCK_EDIT, eviction->crash->id, LOCK_TIMEOUT_USEC);
		if (r >= 0 && eviction->part == PART_RECORD)
			r = evict_whole(store, config, eviction, notes);
		else if (r >= 0)
			r = evict_part(store, eviction, planned_usec, notes);
		if (first_error == 0 && r != -ENOENT)
			first_error = r;
	}

	int r = orphans_remove_binaries(store, &plan->freed_binaries);
	return first_error ?: r;
}

static void note_eviction(struct record *record, const struct evicted_part *evicted)
{
	AUTO_FREE char *why =
		text_format("%s, at %s", pressure_describe(evicted->pressure), time_label(clock_realtime()).text);
	AUTO_FREE char *reason = NULL;
	if (evicted->part == PART_CORE) {
		reason = text_format("The core was evicted %s.", why);
		crash_forget_core(record, reason);
	} else {
		/* Why there is no core is worth more than why there are no stacks, so it stays. */
		reason = text_format("%s The stacks were evicted %s.", record->reason ?: "", why);
		crash_forget_stacks(record, text_trim(reason));
	}
	record->evicted = true;
}

static int write_note(const struct store *store, const struct evicted_part *evicted)
{
	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, store, evicted->id);
	if (r == -ENOENT)
		return 0;
	/* A compression that had the core open may have stored its copy meanwhile. */
	if (r >= 0)
		r = remove_files(store, evicted->id, evicted->part);
	if (r < 0)
		return r;
	note_eviction(edit.record, evicted);
	return edit_save(&edit);
}

static int tell_of_skipped_hooks(const struct store *store, const struct map *skipped)
{
	FOREACH_ENTRY(hook, skipped)
	log_line(LOG_WARNING,
	         "[Hook %s] is skipped for %" PRIu64 " of the crashes: they were evicted before it had run for them.",
	         hook->key, hook->number);
	if (skipped->count == 0)
		return 0;
	return counters_add_skipped_hooks(store, skipped);
}

int evictions_write_notes(const struct store *store, struct eviction_notes *notes)
{
	int first_error = tell_of_skipped_hooks(store, &notes->skipped_hooks);
	FOREACH_N(evicted, notes->parts, notes->part_count) {
		int r = write_note(store, evicted);
		if (first_error == 0)
			first_error = r;
		free(evicted->id);
	}
	free(notes->parts);
	map_free(&notes->skipped_hooks);
	*notes = (struct eviction_notes){ 0 };
	return first_error;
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
	if (r >= 0 && edit.record->uncounted)
		counters_add(store, edit.record);
	return remove_files(store, id, PART_RECORD);
}

/* Eviction for a crash that is being captured. */

/* For a record, a core, stacks and some binaries. */
#define INODES_OF_A_CRASH 16
/* For a record, and the one that replaces it. */
#define INODES_OF_A_RECORD 4

static bool take_inventory(struct inventory *inventory, const struct room_request *request)
{
	inventory_init(inventory, request->store, request->config);
	if ((request->config->suspended_limits & LIMIT_FLOOR) || inventory_scan(inventory) < 0)
		return false;
	inventory_forget(inventory, request->record->id);
	return true;
}

bool make_room_for_bytes(const struct room_request *request, uint64_t bytes, uint64_t headroom_bytes)
{
	uint64_t start_usec = clock_realtime();
	AUTO(inventory_free) struct inventory inventory;
	if (!take_inventory(&inventory, request))
		return false;

	AUTO(eviction_plan_free) struct eviction_plan plan = inventory_start_plan(&inventory);
	if (!eviction_plan_room(&plan, bytes, record_owner(request->record)))
		return false;
	eviction_plan_headroom(&plan, headroom_bytes);
	evictions_remove_files(&plan, request->store, request->config, start_usec, request->notes);
	return true;
}

static bool free_inodes(const struct room_request *request, uint64_t count)
{
	AUTO(inventory_free) struct inventory inventory;
	if (count == 0 || !take_inventory(&inventory, request))
		return false;

	AUTO(eviction_plan_free) struct eviction_plan plan = inventory_start_plan(&inventory);
	if (!eviction_plan_inodes(&plan, count, record_owner(request->record)))
		return false;
	evictions_remove_files(&plan, request->store, request->config, 0, request->notes);
	return true;
}

void make_room_for_files(const struct room_request *request)
{
	struct space space;
	if (space_measure(request->store, &space) < 0 || space.room_inodes >= INODES_OF_A_CRASH)
		return;

	/* If other programs have taken too many for that, there is at least to be a record. */
	if (!free_inodes(request, space.floor_inodes + INODES_OF_A_CRASH - space.free_inodes))
		free_inodes(request, sub_or_zero(INODES_OF_A_RECORD, space.free_inodes));
}
