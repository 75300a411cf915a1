/*
 * Several machines may share a store, and each can vouch only for the time that has passed on its own clock. So each
 * boot that opens the store has a view of its own:
 *
 *     { "boot_id": ID, "hostname": NAME, "boottime_usec": n, "realtime_usec": n, "clocks": { HASH: its reading then } }
 *
 * The file is the view that was saved last, with the others in a list under "others". Every reading is a lower bound,
 * so the highest counts.
 */
#include "store/retention/ages.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "store/lock.h"
#include "store/records.h"

/* No clock counts while a machine is off. The date is believed for that if it tells of no more than a long weekend. */
#define MAX_BELIEVED_GAP_USEC (3 * DAY)
#define SAVE_EVERY_USEC MINUTE
#define VIEW_LIFETIME_USEC (3 * DAY)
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

/* The time since a view was saved. For another machine's, nothing tells. */
static uint64_t surely_passed_usec(const json_t *view, const struct machine *machine)
{
	if (streq(object_text(view, "boot_id"), machine->boot_id))
		return sub_or_zero(machine->boottime_usec, object_number(view, "boottime_usec", UNKNOWN));

	uint64_t saved_usec = object_number(view, "realtime_usec", UNKNOWN);
	if (!machine_was_there(machine, object_text(view, "hostname"), saved_usec))
		return 0;
	uint64_t by_date_usec = machine->realtime_usec - saved_usec;
	if (by_date_usec - machine->boottime_usec <= MAX_BELIEVED_GAP_USEC)
		return by_date_usec;
	return machine->boottime_usec;
}

/* The first is the file itself. */
static json_t *load_views(const struct store *store)
{
	json_t *last = store_read_state(store, AGES_FILE), *views = must(json_pack("[o]", last));
	json_array_extend(views, json_object_get(last, "others"));
	json_object_del(last, "others");
	return views;
}

static void save(const struct store *store, const struct readings *readings, const struct machine *machine,
                 json_t *views)
{
	AUTO(lock_release) struct lock lock = { 0 };
	if (store->lock_fd < 0 || lock_take(&lock, store, LOCK_AGES, "", 0) < 0)
		return;

	AUTO_JSON json_t *own = must(json_pack("{s:s, s:[]}", "boot_id", machine->boot_id, "others"));
	object_set_text(own, "hostname", machine->hostname);
	object_set_number(own, "boottime_usec", machine->boottime_usec);
	object_set_number(own, "realtime_usec", machine->realtime_usec);
	FOREACH_N(reading, readings->items, readings->count)
		object_set_number(object_child(own, "clocks"), hash_label(reading->clock).text, reading->now_usec);

	/* Our own has all that the others know. They stay only for the machines that will come back to them. */
	size_t index;
	json_t *view;
	json_array_foreach(views, index, view) {
		uint64_t saved_usec = object_number(view, "realtime_usec", 0);
		bool is_ours = streq(object_text(view, "boot_id"), machine->boot_id) ||
		               machine_was_there(machine, object_text(view, "hostname"), saved_usec);
		bool is_recent = saved_usec + VIEW_LIFETIME_USEC > machine->realtime_usec &&
		                 saved_usec < machine->realtime_usec + VIEW_LIFETIME_USEC;
		if (!is_ours && is_recent)
			json_array_append(json_object_get(own, "others"), view);
	}
	AUTO_FREE char *text = must(json_dumps(own, JSON_COMPACT));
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

/* Says whether our own view is out of date. */
static bool advance(struct readings *readings, const struct machine *machine, json_t *views)
{
	bool is_saved = false;
	size_t index;
	json_t *view;
	json_array_foreach(views, index, view) {
		uint64_t passed_usec = surely_passed_usec(view, machine);
		bool is_current =
			streq(object_text(view, "boot_id"), machine->boot_id) && passed_usec < SAVE_EVERY_USEC;
		FOREACH_N(reading, readings->items, readings->count) {
			uint64_t then_usec = object_number(json_object_get(view, "clocks"),
			                                   hash_label(reading->clock).text, UNKNOWN);
			if (then_usec == UNKNOWN)
				is_current = false;
			else
				reading->now_usec = MAX(reading->now_usec, then_usec + passed_usec);
		}
		is_saved |= is_current;
	}

	FOREACH_N(reading, readings->items, readings->count)
		if (reading->clock == hash_text(machine->boot_id))
			reading->now_usec = machine->boottime_usec;
	return !is_saved;
}

void ages_mark_old(const struct store *store, struct stored_crash *crashes, size_t count)
{
	struct machine machine = machine_now();
	if (!*machine.boot_id || count == 0)
		return;

	/* Each clock has at least come as far as its newest crash. Of one that is new to the file, no more is known. */
	struct readings readings = { 0 };
	FOREACH_N(crash, crashes, count) {
		struct reading *reading = reading_of(&readings, crash->lifetime.clock);
		reading->now_usec = MAX(reading->now_usec, crash->lifetime.start_usec);
	}

	AUTO_JSON json_t *views = load_views(store);
	bool needs_saving = advance(&readings, &machine, views);
	FOREACH_N(crash, crashes, count) {
		uint64_t now_usec = reading_of(&readings, crash->lifetime.clock)->now_usec;
		crash->is_too_old = sub_or_zero(now_usec, crash->lifetime.start_usec) > crash->lifetime.length_usec;
	}
	if (needs_saving)
		save(store, &readings, &machine, views);
	free(readings.items);
}
