/* The file is { "boot_id": ID, "boottime_usec": n, "realtime_usec": n, "clocks": { HASH: its reading at that time } }.
 */
#include "retention/ages.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "store/lock.h"

/* No clock counts while a machine is off. The date is believed for that if it tells of no more than a long weekend. */
#define MAX_BELIEVED_GAP_USEC (3 * DAY)
#define SAVE_EVERY_USEC MINUTE
/* The start of 2020. An earlier date is that of a clock that had not been set. */
#define EARLIEST_TRUE_DATE_USEC (UINT64_C(1577836800) * SEC)

/* What one clock reads now. There is one for each boot that has crashes in the store. */
struct reading {
	uint64_t clock, now_usec;
};

struct readings {
	struct reading *items;
	size_t count;
};

struct lifetime lifetime_of(const struct record *record, uint64_t max_age_usec)
{
	const char *boot_id = record->boot_id;
	uint64_t date_usec = known_or(record->received_usec, 0) ?: record_time(record);
	if (record_is_imported(record)) {
		boot_id = record->imported_boot_id;
		date_usec = record->imported_usec;
	} else if (record->time_usec == UNKNOWN) {
		max_age_usec = UNLIMITED;
	} else if (record->state.uptime_usec == UNKNOWN && max_age_usec != UNLIMITED) {
		/* A core that the handler was given by hand may have been old already. */
		max_age_usec = sub_or_zero(max_age_usec, sub_or_zero(date_usec, record->time_usec + SEC));
	}

	if (boot_id && record->boottime_usec != UNKNOWN)
		return (struct lifetime){ hash_text(boot_id), record->boottime_usec, max_age_usec };
	/* A record without that has only its date, which tells how much older it is than others of its kind. */
	if (date_usec < EARLIEST_TRUE_DATE_USEC)
		return (struct lifetime){ hash_text("unset dates"), date_usec, max_age_usec };
	/* If that lies ahead, either it or today's is wrong. It must not make the others look old. */
	if (date_usec > clock_realtime())
		return (struct lifetime){ hash_text("dates"), 0, UNLIMITED };
	return (struct lifetime){ hash_text("dates"), date_usec, max_age_usec };
}

static uint64_t surely_passed_usec(const json_t *saved, const char *boot_id, uint64_t boottime_usec)
{
	if (streq(object_text(saved, "boot_id"), boot_id))
		return sub_or_zero(boottime_usec, object_number(saved, "boottime_usec", boottime_usec));

	uint64_t by_date_usec = sub_or_zero(clock_realtime(), object_number(saved, "realtime_usec", UNKNOWN));
	if (by_date_usec > boottime_usec && by_date_usec - boottime_usec <= MAX_BELIEVED_GAP_USEC)
		return by_date_usec;
	return boottime_usec;
}

static struct label key_of(uint64_t clock)
{
	struct label key;
	snprintf(key.text, sizeof(key.text), "%016" PRIx64, clock);
	return key;
}

static void save(const struct store *store, const struct readings *readings, const char *boot_id,
                 uint64_t boottime_usec)
{
	AUTO(lock_release) struct lock lock = { 0 };
	if (store->lock_fd < 0 || lock_take(&lock, store, LOCK_AGES, "", 0) < 0)
		return;

	AUTO_JSON json_t *object = must(json_pack("{s:s}", "boot_id", boot_id));
	object_set_number(object, "boottime_usec", boottime_usec);
	object_set_number(object, "realtime_usec", clock_realtime());
	FOREACH_N(reading, readings->items, readings->count)
		object_set_number(object_child(object, "clocks"), key_of(reading->clock).text, reading->now_usec);
	AUTO_FREE char *text = must(json_dumps(object, JSON_COMPACT));
	replace_file(store->root_fd, AGES_FILE, text, 0644);
}

static struct reading *reading_of(struct readings *readings, uint64_t clock)
{
	FOREACH_N(reading, readings->items, readings->count)
		if (reading->clock == clock)
			return reading;
	struct reading *added = APPEND(readings->items, readings->count);
	added->clock = clock;
	return added;
}

void ages_mark_old(const struct store *store, struct stored_crash *crashes, size_t count)
{
	AUTO_FREE char *boot_id = current_boot_id();
	if (!boot_id || count == 0)
		return;

	/* Each clock has at least come as far as its newest crash. Of one that is new to the file, no more is known. */
	struct readings readings = { 0 };
	FOREACH_N(crash, crashes, count) {
		struct reading *reading = reading_of(&readings, crash->lifetime.clock);
		reading->now_usec = MAX(reading->now_usec, crash->lifetime.start_usec);
	}

	AUTO_JSON json_t *saved = store_read_state(store, AGES_FILE);
	uint64_t boottime_usec = clock_read(CLOCK_BOOTTIME);
	uint64_t passed_usec = surely_passed_usec(saved, boot_id, boottime_usec);
	bool needs_saving = passed_usec >= SAVE_EVERY_USEC || !streq(object_text(saved, "boot_id"), boot_id);
	FOREACH_N(reading, readings.items, readings.count) {
		uint64_t then_usec =
			object_number(json_object_get(saved, "clocks"), key_of(reading->clock).text, UNKNOWN);
		if (then_usec == UNKNOWN)
			needs_saving = true;
		if (reading->clock == hash_text(boot_id))
			reading->now_usec = boottime_usec;
		else if (then_usec != UNKNOWN)
			reading->now_usec = MAX(reading->now_usec, then_usec + passed_usec);
	}

	FOREACH_N(crash, crashes, count) {
		uint64_t now_usec = reading_of(&readings, crash->lifetime.clock)->now_usec;
		crash->is_too_old = sub_or_zero(now_usec, crash->lifetime.start_usec) > crash->lifetime.length_usec;
	}
	if (needs_saving)
		save(store, &readings, boot_id, boottime_usec);
	free(readings.items);
}
