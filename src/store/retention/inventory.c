/* What eviction and the metrics need to know of every crash. */
#include "store/retention/inventory.h"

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
	*inventory = (struct inventory){ .store = store, .config = config, .binaries_fd = -1 };
}

static struct stored_binary *use_binary(struct inventory *inventory, const char *name)
{
	if (inventory->binaries_fd < 0)
		inventory->binaries_fd = store_open_folder(inventory->store, BINARIES_FOLDER);
	struct map_entry *entry = map_add(&inventory->binaries, name);
	struct stored_binary *binary = entry->pointer = entry->pointer ?: must(calloc(1, sizeof(*binary)));
	if (binary->users++ == 0) {
		binary->name = entry->key;
		binary->bytes = file_disk_bytes(inventory->binaries_fd, name);
	}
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

void inventory_note(struct inventory *inventory, struct record *record)
{
	inventory_forget(inventory, record->id);
	struct map_entry *place = map_add(&inventory->places, record->id);
	place->number = inventory->crash_count;
	struct stored_crash *crash = APPEND(inventory->crashes, inventory->crash_count);
	*crash = (struct stored_crash){
		.id = place->key,
		.owner = record_owner(record),
		.arrived_usec = record_arrival(record, clock_realtime()),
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
	if (record->signature)
		crash->signature = hash_text(record->signature);
	FOREACH_N(section, inventory->config->sections, inventory->config->section_count)
		crash->awaited_hooks += hook_is_awaited(section, record);
}

struct stored_crash *inventory_find(const struct inventory *inventory, const char *id)
{
	const struct map_entry *place = map_find(&inventory->places, id);
	if (!place)
		return NULL;
	return &inventory->crashes[place->number];
}

void inventory_forget(struct inventory *inventory, const char *id)
{
	struct stored_crash *crash = inventory_find(inventory, id);
	if (!crash)
		return;
	for (size_t i = 0; i < crash->binary_count; i++)
		if (--crash->binaries[i]->users == 0)
			map_remove(&inventory->binaries, crash->binaries[i]->name);
	free(crash->binaries);

	*crash = inventory->crashes[--inventory->crash_count];
	map_add(&inventory->places, crash->id)->number = crash - inventory->crashes;
	map_remove(&inventory->places, id);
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

struct eviction_plan inventory_start_plan(const struct inventory *inventory)
{
	AUTO(map_free) struct map settled = bugs_find_settled(inventory->store);
	FOREACH_N(crash, inventory->crashes, inventory->crash_count)
		crash->is_settled = settled.count > 0 && map_find(&settled, hash_label(crash->bug).text);
	return (struct eviction_plan){ .crashes = inventory->crashes, .crash_count = inventory->crash_count };
}

void inventory_free(struct inventory *inventory)
{
	if (!inventory->store)
		return;
	FOREACH_N(crash, inventory->crashes, inventory->crash_count)
		free(crash->binaries);
	free(inventory->crashes);
	map_free(&inventory->places);
	map_free(&inventory->binaries);
	fd_close(&inventory->binaries_fd);
	*inventory = (struct inventory){ 0 };
}
