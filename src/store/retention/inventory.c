/* What eviction and the metrics need to know of every crash. */
#include "store/retention/inventory.h"

#include <search.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "crash/rules.h"
#include "store/bug_files.h"
#include "store/catalog.h"
#include "store/retention/ages.h"

struct owner record_owner(const struct record *record)
{
	AUTO_FREE char *service = record_service(record);
	return (struct owner){ .uid = record->uid,
		               .service = hash_text(service),
		               .program = hash_text(record_program(record)) };
}

void inventory_init(struct inventory *inventory, const struct store *store, const struct config *config)
{
	*inventory = (struct inventory){
		.store = store, .config = config, .places = must(json_object()), .binaries_fd = -1
	};
}

static int compare_binaries(const void *a, const void *b)
{
	return strcmp(((const struct stored_binary *)a)->name, ((const struct stored_binary *)b)->name);
}

static void free_binary(void *binary)
{
	free(((struct stored_binary *)binary)->name);
	free(binary);
}

static struct stored_binary *use_binary(struct inventory *inventory, char *name)
{
	struct stored_binary **found =
		tfind(&(struct stored_binary){ .name = name }, &inventory->binaries, compare_binaries);
	if (found) {
		(*found)->users++;
		return *found;
	}

	if (inventory->binaries_fd < 0)
		inventory->binaries_fd = store_open_folder(inventory->store, BINARIES_FOLDER);
	struct stored_binary *binary = must(malloc(sizeof(*binary)));
	*binary = (struct stored_binary){ .name = text_copy(name),
		                          .bytes = file_disk_bytes(inventory->binaries_fd, name),
		                          .users = 1 };
	must(tsearch(binary, &inventory->binaries, compare_binaries));
	return binary;
}

static void add_binaries(struct inventory *inventory, struct stored_crash *crash, const struct record *record)
{
	if (!crash_has_data(record) || record->binaries.count == 0)
		return;
	crash->binaries = must(calloc(record->binaries.count, sizeof(struct stored_binary *)));
	FOREACH_N(binary, record->binaries.items, record->binaries.count)
		if (!is_empty(binary->file) && !strchr(binary->file, '/'))
			crash->binaries[crash->binary_count++] = use_binary(inventory, binary->file);
}

static void measure_files(const struct store *store, struct record *record, uint64_t bytes[PART_COUNT])
{
	AUTO_FREE char *record_name = crash_file_name(record->id, FILE_RECORD);
	bytes[PART_RECORD] = MAX(1U, file_disk_bytes(store->crashes_fd, record_name));

	for (enum part part = PART_CORE; part <= PART_STACKS; part++) {
		const char *(*name_in)(const struct record *) = crash_core;
		if (part == PART_STACKS)
			name_in = crash_stacks;
		if (name_in(record))
			bytes[part] = file_disk_bytes(store->crashes_fd, name_in(record));

		/* The file is gone, compressed meanwhile, or so small that it takes no block. */
		if (name_in(record) && bytes[part] == 0) {
			crash_refresh(store, record);
			if (name_in(record))
				bytes[part] = MAX(1U, file_disk_bytes(store->crashes_fd, name_in(record)));
		}
	}
	if (crash_error_report(record) && bytes[PART_STACKS] > 0)
		bytes[PART_STACKS] += file_disk_bytes(store->crashes_fd, record->hs_err);
}

static bool is_announced_soon(const struct record *record)
{
	const struct steps *steps = &record->steps;
	if (record->outcome == OUTCOME_CAPTURING)
		return record->core_bytes <= SMALL_CORE_BYTES;
	return task_is_open(record, &steps->announce) && known_or(record->disk_bytes, 0) <= SMALL_CORE_BYTES &&
	       !steps->trace.error && !steps->announce.error;
}

void inventory_note(struct inventory *inventory, struct record *record)
{
	inventory_forget(inventory, record->id);
	json_object_set_new_nocheck(inventory->places, record->id, json_integer(inventory->crash_count));
	struct stored_crash *crash = APPEND(inventory->crashes, inventory->crash_count);
	*crash = (struct stored_crash){
		.id = text_copy(record->id),
		.owner = record_owner(record),
		.arrived_usec = record_arrival(record, clock_realtime()),
		.is_announced_soon = is_announced_soon(record),
		.must_stay = record->pinned || record->outcome == OUTCOME_CAPTURING,
	};
	measure_files(inventory->store, record, crash->bytes);
	add_binaries(inventory, crash, record);

	struct settings settings = rule_settings(inventory->config, record);
	crash->lifetime = lifetime_of(record, settings.max_age_usec);
	crash->awaits_upload = crash_awaits_upload(record, &settings);
	crash->is_uncounted = record->uncounted;
	crash->awaits_compression = crash_awaits_compression(record, &settings) && !record->steps.compress.error;
	crash->awaits_novelty = record->novelty == NOVELTY_UNKNOWN && task_is_open(record, &record->steps.announce);
	crash->awaits_sentry = settings.sentry_dsn && record->sentry.state == TASK_PENDING;
	crash->bug = bug_hash_of(record);
	crash->signature_version = UNKNOWN;
	if (record->signature) {
		crash->signature = hash_text(record->signature);
		crash->signature_version = known_or(record->signature_version, 1);
	}
	FOREACH_N(section, inventory->config->sections, inventory->config->section_count)
		crash->awaited_hooks += hook_is_awaited(section, record);
}

struct stored_crash *inventory_find(const struct inventory *inventory, const char *id)
{
	size_t place = object_number(inventory->places, id, inventory->crash_count);
	if (place == inventory->crash_count)
		return NULL;
	return &inventory->crashes[place];
}

void inventory_forget(struct inventory *inventory, const char *id)
{
	size_t place = object_number(inventory->places, id, inventory->crash_count);
	if (place == inventory->crash_count)
		return;

	struct stored_crash gone = inventory->crashes[place];
	inventory->crashes[place] = inventory->crashes[--inventory->crash_count];
	json_object_set_new_nocheck(inventory->places, inventory->crashes[place].id, json_integer(place));
	json_object_del(inventory->places, id);

	for (size_t i = 0; i < gone.binary_count; i++) {
		if (--gone.binaries[i]->users > 0)
			continue;
		tdelete(gone.binaries[i], &inventory->binaries, compare_binaries);
		free_binary(gone.binaries[i]);
	}
	free(gone.binaries);
	free(gone.id);
}

static void note_record(struct record *record, void *inventory)
{
	inventory_note(inventory, record);
}

int inventory_scan(struct inventory *inventory)
{
	struct catalog_visit visit = {
		.part = RECORD_SUMMARY,
		.quiet = true,
		.threads = threads_available(4),
		.callback = note_record,
		.context = inventory,
	};
	int r = catalog_each(inventory->store, &visit);
	inventory->unreadable = visit.misses.unreadable + visit.misses.hidden;
	inventory->unindexed = visit.unindexed;
	return r;
}

static void note_settled(uint64_t hash, void *settled)
{
	json_object_setn_new_nocheck(settled, (const char *)&hash, sizeof(hash), json_true());
}

struct eviction_plan inventory_start_plan(const struct inventory *inventory)
{
	AUTO_JSON json_t *settled = must(json_object());
	bugs_each_settled(inventory->store, note_settled, settled);
	FOREACH_N(crash, inventory->crashes, inventory->crash_count)
		crash->is_settled = json_object_getn(settled, (const char *)&crash->bug, sizeof(crash->bug));
	return (struct eviction_plan){ .crashes = inventory->crashes, .crash_count = inventory->crash_count };
}

void inventory_free(struct inventory *inventory)
{
	if (!inventory->places)
		return;
	FOREACH_N(crash, inventory->crashes, inventory->crash_count) {
		free(crash->id);
		free(crash->binaries);
	}
	free(inventory->crashes);
	json_decref(inventory->places);
	tdestroy(inventory->binaries, free_binary);
	fd_close(&inventory->binaries_fd);
	*inventory = (struct inventory){ 0 };
}
