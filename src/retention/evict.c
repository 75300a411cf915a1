/* Plans evictions for a real store, and carries them out. Files go before the record says so: that needs no space. */
#include "retention/evict.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "store/catalog.h"
#include "store/space.h"

struct survey {
	struct plan *plan;
	const struct store *store;
	const struct config *config;
	const char *except_id;
};

static uint64_t hash_text(const char *text)
{
	return hash_bytes(HASH_START, text, strlen(text));
}

static uint64_t part_bytes(const struct store *store, const char *name)
{
	return name ? MAX(1, file_disk_bytes(store->crashes_fd, name)) : 0;
}

static void add_item(json_t *record, void *context)
{
	const struct survey *survey = context;
	if (streq(record_id(record), survey->except_id))
		return;

	record_drop_missing(survey->store, record);
	struct settings settings = config_settings_for(survey->config, record);
	AUTO_FREE char *name = text_format("%s.json", record_id(record));
	*APPEND(survey->plan->items, survey->plan->item_count) = (struct item){
		.id = text_copy(record_id(record)),
		.uid = object_number(record, "uid", UNKNOWN),
		.program = hash_text(record_program(record)),
		.signature = hash_text(object_text(record, "signature")),
		.time_usec = record_time(record),
		.received_usec = object_number(record, "received_usec", 0),
		.expires_usec = add_or_max(record_time(record), settings.max_age_usec),
		.bytes = { part_bytes(survey->store, record_file(record, "core")),
		           part_bytes(survey->store, record_file(record, "stacks")), part_bytes(survey->store, name) },
		.fixed = object_flag(record, "pinned") || record_outcome(record) == OUTCOME_CAPTURING,
		.awaits_upload = record_awaits_upload(record, &settings),
	};
}

static int survey_store(struct survey survey)
{
	struct catalog_visit visit = { RECORD_BRIEF, .quiet = true, .callback = add_item, .context = &survey };
	return catalog_each(survey.store, &visit);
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

int retention_plan(struct plan *plan, const struct store *store, const struct config *config, uint64_t now_usec)
{
	struct space space;
	int r = space_measure(store, &space);
	if (r >= 0)
		r = survey_store((struct survey){ plan, store, config, "" });
	if (r >= 0)
		plan_limits(plan,
		            (struct limits){ now_usec, config->settings.max_records,
		                             disk_size_bytes(config->settings.max_use, space.total_bytes ?: UNLIMITED),
		                             folder_disk_bytes(store, "binaries") });
	return r;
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
	AUTO_FREE char *id = text_printable(eviction->item->id);
	return text_format("%s of %s (%s), %s", parts[eviction->part], id, size_label(eviction->bytes).text,
	                   pressure_describe(eviction->pressure));
}

static int remove_files(const struct store *store, const char *id, enum part part)
{
	static const struct {
		enum part part;
		const char *suffix;
	} files[] = {
		{ PART_CORE, ".core" }, { PART_CORE, ".core.zst" }, { PART_STACKS, ".stacks" }, { PART_RECORD, ".json" }
	};

	FOREACH(file, files) {
		AUTO_FREE char *name = text_format("%s%s", id, file->suffix);
		if ((part == file->part || part == PART_RECORD) && unlinkat(store->crashes_fd, name, 0) < 0 &&
		    errno != ENOENT)
			return last_error();
	}
	return 0;
}

static int apply_one(const struct store *store, const struct eviction *eviction)
{
	const char *id = eviction->item->id;
	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, store, id);
	if (r < 0 || object_flag(edit.record, "pinned"))
		return r == -ENOENT ? 0 : r;

	r = remove_files(store, id, eviction->part);
	if (r < 0 || eviction->part == PART_RECORD)
		return r;

	bool is_core = eviction->part == PART_CORE;
	AUTO_FREE char *reason = text_format("The %s evicted %s, at %s.", is_core ? "core was" : "stacks were",
	                                     pressure_describe(eviction->pressure), time_label(clock_realtime()).text);
	/* Why there is no core is worth more than why there are no stacks, so it stays. */
	if (!is_core)
		text_set(&reason, "%s %s", object_text(edit.record, "reason"), reason);
	record_drop_file(edit.record, is_core ? "core" : "stacks", text_trim(reason));
	object_set_flag(edit.record, "evicted", true);
	return edit_save(&edit);
}

int retention_apply(const struct plan *plan, const struct store *store)
{
	int first_error = 0;
	FOREACH_N(eviction, plan->evictions, plan->eviction_count) {
		int r = apply_one(store, eviction);
		first_error = first_error ?: r;
	}
	return first_error;
}

bool retention_make_room(const struct store *store, const struct config *config, const json_t *record, uint64_t bytes,
                         uint64_t headroom_bytes)
{
	AUTO(plan_free) struct plan plan = { 0 };
	if (survey_store((struct survey){ &plan, store, config, record_id(record) }) < 0 ||
	    !plan_room(&plan, bytes, object_number(record, "uid", UNKNOWN), hash_text(record_program(record))))
		return false;
	plan_headroom(&plan, headroom_bytes);
	retention_apply(&plan, store);
	return true;
}

int retention_remove(const struct store *store, const char *id)
{
	AUTO(lock_release) struct lock busy = { 0 };
	AUTO(edit_end) struct edit edit;
	int r = edit_begin(&edit, store, id);
	if (r < 0 && r != -EBADMSG)
		return r;
	if (r >= 0 && record_outcome(edit.record) == OUTCOME_CAPTURING && lock_take(&busy, store, LOCK_BUSY, id, 0) < 0)
		return -EBUSY;
	return remove_files(store, id, PART_RECORD);
}
