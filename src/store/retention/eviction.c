/*
 * Fair eviction. All older cores and stacks go before any program's newest, so a crash loop can only use up its own.
 * Then go those whose service has another, then each service's last, and in the end each user's last.
 *
 * A plan is made in rounds, each of which evicts until the excess is gone. turns.c gives the order within a round.
 */
#include "store/retention/eviction.h"

#include "store/retention/turns.h"

struct usage {
	uint64_t records, bytes, record_bytes;
};

static uint64_t release_binaries(struct eviction_plan *plan, const struct stored_crash *crash)
{
	uint64_t bytes = 0;
	for (size_t i = 0; i < crash->binary_count; i++) {
		struct stored_binary *binary = crash->binaries[i];
		assert(binary->users > 0);
		if (--binary->users > 0)
			continue;
		bytes += binary->bytes;
		map_add(&plan->freed_binaries, binary->name);
	}
	return bytes;
}

/* Gives what that frees, in the unit of the pressure: records, files or bytes. */
static uint64_t evict(struct eviction_plan *plan, struct stored_crash *crash, enum part part, enum pressure pressure)
{
	assert(!crash->must_stay);
	bool had_data = stored_crash_has_data(crash);
	uint64_t bytes = 0, files = 0;
	for (enum part each = 0; each < PART_COUNT; each++) {
		if (crash->bytes[each] > 0 && (each == part || part == PART_RECORD)) {
			bytes += TAKE(crash->bytes[each], 0);
			files++;
		}
	}
	if (files == 0)
		return 0;

	size_t freed_before = plan->freed_binaries.count;
	if (had_data && !stored_crash_has_data(crash))
		bytes += release_binaries(plan, crash);
	*APPEND(plan->evictions, plan->eviction_count) =
		(struct eviction){ .crash = crash, .part = part, .pressure = pressure, .bytes = bytes };

	if (pressure == PRESSURE_RECORDS)
		return 1;
	if (pressure == PRESSURE_INODES)
		return files + plan->freed_binaries.count - freed_before;
	return bytes;
}

/* Evicts until the excess is gone. Gives what is left of it. */
static uint64_t run_round(struct eviction_plan *plan, struct round round, enum pressure pressure, uint64_t excess)
{
	if (excess == 0)
		return 0;

	AUTO_FREE struct stored_crash **turns = turns_find(plan->crashes, plan->crash_count, round);
	for (struct stored_crash **crash = turns; *crash && excess > 0; crash++) {
		if (round.part == PART_RECORD && pressure == PRESSURE_USE && stored_crash_has_data(*crash))
			continue;
		bool takes_stacks =
			round.part == PART_CORE && round.standing == OLDER && stored_crash_is_mostly_binaries(*crash);
		excess = sub_or_zero(excess, evict(plan, *crash, round.part, pressure));
		if (takes_stacks)
			excess = sub_or_zero(excess, evict(plan, *crash, PART_STACKS, pressure));
	}
	return excess;
}

static uint64_t evict_older(struct eviction_plan *plan, enum part part, enum pressure pressure, uint64_t excess)
{
	return run_round(plan, (struct round){ .part = part, .standing = OLDER, .kinship = ANYONE }, pressure, excess);
}

/* Takes the newest of each program among the owner's kin, up to a standing. With PART_STACKS, the cores go first. */
static uint64_t evict_newest(struct eviction_plan *plan, struct round kin, enum pressure pressure, uint64_t excess)
{
	enum standing highest = kin.standing;
	for (kin.standing = LAST_OF_PROGRAM; kin.standing <= highest; kin.standing++) {
		struct round cores = kin;
		cores.part = PART_CORE;
		if (kin.part == PART_STACKS)
			excess = run_round(plan, cores, pressure, excess);
		excess = run_round(plan, kin, pressure, excess);
	}
	return excess;
}

static struct usage usage_of(const struct eviction_plan *plan, struct owner owner, enum kinship kinship)
{
	struct usage usage = { 0 };
	FOREACH_N(crash, plan->crashes, plan->crash_count) {
		if (!owners_are_kin(crash->owner, owner, kinship))
			continue;
		usage.records += crash->bytes[PART_RECORD] > 0;
		usage.record_bytes += crash->bytes[PART_RECORD];
		usage.bytes += crash->bytes[PART_CORE] + crash->bytes[PART_STACKS] + crash->bytes[PART_RECORD] +
		               stored_crash_binary_share(crash);
	}
	return usage;
}

static struct usage whole_usage(const struct eviction_plan *plan)
{
	return usage_of(plan, (struct owner){ 0 }, ANYONE);
}

/* What the owner's kin hold, if they have crashed more than once. */
static uint64_t bytes_of_repeater(const struct eviction_plan *plan, struct owner owner, enum kinship kinship)
{
	struct usage usage = usage_of(plan, owner, kinship);
	if (usage.records <= 1)
		return 0;
	return usage.bytes;
}

static uint64_t excess_beyond(const struct eviction_plan *plan, uint64_t max_bytes, uint64_t excused_bytes)
{
	return sub_or_zero(whole_usage(plan).bytes, add_or_max(max_bytes, excused_bytes));
}

/*
 * The newest crash has caused the excess. If its program has crashed before, no other program pays for it. The same
 * holds for its service, and for its user as far as another user's last crash is concerned.
 */
static void evict_newest_for_use(struct eviction_plan *plan, uint64_t max_bytes)
{
	const struct stored_crash *newest = NULL;
	FOREACH_N(crash, plan->crashes, plan->crash_count)
		if (stored_crash_has_data(crash) && (!newest || stored_crash_compare_age(crash, newest) > 0))
			newest = crash;
	if (!newest)
		return;

	struct round round = {
		.part = PART_STACKS, .standing = LAST_OF_USER, .kinship = SAME_SERVICE, .owner = newest->owner
	};
	if (bytes_of_repeater(plan, round.owner, SAME_SERVICE) > 0)
		evict_newest(plan, round, PRESSURE_USE,
		             excess_beyond(plan, max_bytes, bytes_of_repeater(plan, round.owner, SAME_PROGRAM)));

	round.kinship = ANYONE;
	round.standing = LAST_OF_SERVICE;
	evict_newest(plan, round, PRESSURE_USE,
	             excess_beyond(plan, max_bytes, bytes_of_repeater(plan, round.owner, SAME_SERVICE)));

	round.standing = LAST_OF_USER;
	evict_newest(plan, round, PRESSURE_USE,
	             excess_beyond(plan, max_bytes, bytes_of_repeater(plan, round.owner, SAME_USER)));
}

/* Keeps the largest core that awaits compression, and gives its bytes. */
static uint64_t spare_largest_raw_core(struct eviction_plan *plan)
{
	struct stored_crash *largest = NULL;
	FOREACH_N(crash, plan->crashes, plan->crash_count)
		if (crash->awaits_compression && (!largest || crash->bytes[PART_CORE] > largest->bytes[PART_CORE]))
			largest = crash;
	if (!largest)
		return 0;
	largest->must_stay = true;
	return largest->bytes[PART_CORE];
}

static void limit_use(struct eviction_plan *plan, struct store_limits limits)
{
	uint64_t max_bytes = limits.max_use_bytes;
	if (limits.compression_is_running)
		max_bytes = add_or_max(max_bytes, spare_largest_raw_core(plan));

	uint64_t excess = evict_older(plan, PART_CORE, PRESSURE_USE, excess_beyond(plan, max_bytes, 0));
	if (evict_older(plan, PART_STACKS, PRESSURE_USE, excess) == 0)
		return;
	evict_newest_for_use(plan, max_bytes);

	/* Records are the history, and small: they go only when they alone are too much. */
	evict_older(plan, PART_RECORD, PRESSURE_USE, sub_or_zero(whole_usage(plan).record_bytes, limits.max_use_bytes));
}

void eviction_plan_limits(struct eviction_plan *plan, struct store_limits limits)
{
	const struct stored_crash *newest = stored_crashes_newest_core(plan->crashes, plan->crash_count);
	FOREACH_N(crash, plan->crashes, plan->crash_count)
		if (crash->is_too_old && !crash->must_stay && crash != newest)
			evict(plan, crash, PART_RECORD, PRESSURE_AGE);

	uint64_t excess = sub_or_zero(whole_usage(plan).records, limits.max_records);
	excess = evict_older(plan, PART_RECORD, PRESSURE_RECORDS, excess);
	evict_newest(plan, (struct round){ .part = PART_RECORD, .standing = LAST_OF_USER, .kinship = ANYONE },
	             PRESSURE_RECORDS, excess);
	limit_use(plan, limits);
}

/* A program that has crashed before may replace its own newest. A new one may displace its service's, or its user's. */
static enum kinship closest_kin(const struct eviction_plan *plan, struct owner owner)
{
	enum kinship kinship = SAME_PROGRAM;
	while (kinship < SAME_USER && usage_of(plan, owner, kinship).records == 0)
		kinship++;
	return kinship;
}

bool eviction_plan_room(struct eviction_plan *plan, uint64_t bytes, struct owner owner)
{
	uint64_t excess = evict_older(plan, PART_CORE, PRESSURE_ROOM, bytes);
	excess = evict_older(plan, PART_STACKS, PRESSURE_ROOM, excess);
	struct round own = {
		.part = PART_CORE, .standing = LAST_OF_USER, .kinship = closest_kin(plan, owner), .owner = owner
	};
	if (evict_newest(plan, own, PRESSURE_ROOM, excess) == 0)
		return true;
	plan->eviction_count = 0;
	map_free(&plan->freed_binaries);
	return false;
}

void eviction_plan_headroom(struct eviction_plan *plan, uint64_t bytes)
{
	evict_older(plan, PART_CORE, PRESSURE_ROOM, bytes);
}

bool eviction_plan_inodes(struct eviction_plan *plan, uint64_t count, struct owner owner)
{
	struct round own = {
		.part = PART_RECORD, .standing = LAST_OF_USER, .kinship = closest_kin(plan, owner), .owner = owner
	};
	uint64_t excess = evict_older(plan, PART_RECORD, PRESSURE_INODES, count);
	return evict_newest(plan, own, PRESSURE_INODES, excess) == 0;
}

void eviction_plan_free(struct eviction_plan *plan)
{
	free(plan->evictions);
	map_free(&plan->freed_binaries);
	*plan = (struct eviction_plan){ 0 };
}
