/*
 * Fair eviction. Each program's newest core is evicted last. All older cores and stacks go before any program's newest,
 * so a crash loop can only use up its own.
 *
 * A plan is made in rounds. A round takes one part (cores, stacks or records) of either the older crashes or the
 * newest ones, and evicts from whoever holds most until enough is freed.
 */
#include "policy/eviction.h"

enum age {
	OLDER,
	NEWEST
};

struct round {
	enum part part;
	enum age age;
	enum pressure pressure;
	const struct stored_crash *only_like; /* if set, only this user's; and of this program, unless that is 0 */
};

struct candidate {
	struct stored_crash *crash;
	uint64_t group;  /* within a user */
	uint64_t size;   /* bytes, or 1 when records are counted */
	uint64_t weight; /* what its group still holds when its turn comes */
	bool is_repeat;  /* a newer crash of its group has the same signature */
	bool goes_last;  /* of its group */
};

static int compare_age(const struct stored_crash *a, const struct stored_crash *b)
{
	if (a->time_usec != b->time_usec)
		return compare_u64(a->time_usec, b->time_usec);
	if (a->received_usec != b->received_usec)
		return compare_u64(a->received_usec, b->received_usec);
	return compare_u64((uintptr_t)a, (uintptr_t)b);
}

static int compare_group(const struct candidate *a, const struct candidate *b)
{
	if (a->crash->uid != b->crash->uid)
		return compare_u64(a->crash->uid, b->crash->uid);
	return compare_u64(a->group, b->group);
}

static bool has_data(const struct stored_crash *crash)
{
	return crash->bytes[PART_CORE] > 0 || crash->bytes[PART_STACKS] > 0;
}

static int by_signature(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	if (compare_group(a, b) != 0)
		return compare_group(a, b);
	if (a->crash->signature != b->crash->signature)
		return compare_u64(a->crash->signature, b->crash->signature);
	return compare_age(a->crash, b->crash);
}

static int worth(const struct candidate *candidate)
{
	const struct stored_crash *crash = candidate->crash;
	return 4 * has_data(crash) + 2 * (crash->bytes[PART_CORE] > 0) + !candidate->is_repeat;
}

/* Within a group: bare records, then those without a core; repeats first; oldest first. */
static int by_turn(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	if (compare_group(a, b) != 0)
		return compare_group(a, b);
	if (worth(a) != worth(b))
		return worth(a) - worth(b);
	return compare_age(a->crash, b->crash);
}

static int by_weight(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	if (a->crash->awaits_upload != b->crash->awaits_upload)
		return a->crash->awaits_upload - b->crash->awaits_upload;
	if (a->weight != b->weight)
		return compare_u64(b->weight, a->weight);
	return compare_age(a->crash, b->crash);
}

static void weigh(struct candidate *candidates, size_t count)
{
	qsort(candidates, count, sizeof(*candidates), by_turn);
	for (size_t i = count; i-- > 0;) {
		struct candidate *candidate = &candidates[i];
		candidate->goes_last = i + 1 == count || compare_group(candidate, candidate + 1) != 0;
		candidate->weight = candidate->size;
		if (!candidate->goes_last)
			candidate->weight += candidate[1].weight;
	}
}

/* Every crash that has the part, with its place in its program's turn. */
static size_t gather(const struct eviction_plan *plan, enum part part, struct candidate *candidates)
{
	size_t count = 0;
	FOREACH_N(crash, plan->crashes, plan->crash_count) {
		if (crash->bytes[part] == 0)
			continue;
		struct candidate candidate = { .crash = crash, .group = crash->program, .size = crash->bytes[part] };
		if (part == PART_RECORD)
			candidate.size = 1;
		candidates[count++] = candidate;
	}

	qsort(candidates, count, sizeof(*candidates), by_signature);
	for (size_t i = 0; i + 1 < count; i++)
		candidates[i].is_repeat = compare_group(&candidates[i], &candidates[i + 1]) == 0 &&
		                          candidates[i].crash->signature == candidates[i + 1].crash->signature;
	weigh(candidates, count);
	return count;
}

static const struct stored_crash *newest_core(const struct eviction_plan *plan)
{
	const struct stored_crash *newest = NULL;
	FOREACH_N(crash, plan->crashes, plan->crash_count)
		if (crash->bytes[PART_CORE] > 0 && (!newest || compare_age(crash, newest) > 0))
			newest = crash;
	return newest;
}

static bool may_go(const struct candidate *candidate, struct round round)
{
	const struct stored_crash *crash = candidate->crash, *like = round.only_like;
	if (crash->must_stay || candidate->goes_last != (round.age == NEWEST))
		return false;
	if (round.part == PART_STACKS && crash->bytes[PART_CORE] > 0)
		return false;
	if (round.part == PART_RECORD && round.pressure == PRESSURE_USE && has_data(crash))
		return false;
	return !like || (crash->uid == like->uid && (like->program == 0 || crash->program == like->program));
}

static uint64_t evict(struct eviction_plan *plan, struct stored_crash *crash, enum part part, enum pressure pressure)
{
	uint64_t bytes = 0;
	for (enum part each = 0; each < PART_COUNT; each++)
		if (each == part || part == PART_RECORD)
			bytes += TAKE(crash->bytes[each], 0);
	*APPEND(plan->evictions, plan->eviction_count) =
		(struct eviction){ .crash = crash, .part = part, .pressure = pressure, .bytes = bytes };
	return bytes;
}

/* Evicts until the excess, of bytes or of records, is gone. Gives what is left of it. */
static uint64_t run_round(struct eviction_plan *plan, struct round round, uint64_t excess)
{
	if (excess == 0)
		return 0;

	AUTO_FREE struct candidate *candidates = must(calloc(plan->crash_count + 1, sizeof(*candidates)));
	size_t gathered = gather(plan, round.part, candidates), count = 0;
	const struct stored_crash *newest = newest_core(plan);
	FOREACH_N(candidate, candidates, gathered)
		if (candidate->crash != newest && may_go(candidate, round))
			candidates[count++] = *candidate;

	/* Among newest cores, the user who holds most gives way, however many programs that is spread over. */
	if (round.age == NEWEST) {
		FOREACH_N(candidate, candidates, count)
			candidate->group = 0;
		weigh(candidates, count);
	}

	qsort(candidates, count, sizeof(*candidates), by_weight);
	for (size_t i = 0; i < count && excess > 0; i++) {
		uint64_t bytes = evict(plan, candidates[i].crash, round.part, round.pressure);
		if (round.pressure == PRESSURE_RECORDS)
			excess--;
		else
			excess = sub_or_zero(excess, bytes);
	}
	return excess;
}

static uint64_t evict_part(struct eviction_plan *plan, enum part part, enum age age, enum pressure pressure,
                           uint64_t excess)
{
	return run_round(plan, (struct round){ .part = part, .age = age, .pressure = pressure }, excess);
}

static uint64_t evict_data(struct eviction_plan *plan, enum age age, enum pressure pressure, uint64_t excess)
{
	excess = evict_part(plan, PART_CORE, age, pressure, excess);
	return evict_part(plan, PART_STACKS, age, pressure, excess);
}

struct usage {
	uint64_t records, bytes, record_bytes;
};

/* Of one program, or of all if like is NULL. */
static struct usage usage_of(const struct eviction_plan *plan, const struct stored_crash *like)
{
	struct usage usage = { 0 };
	FOREACH_N(crash, plan->crashes, plan->crash_count) {
		if (like && (crash->uid != like->uid || crash->program != like->program))
			continue;
		usage.records += crash->bytes[PART_RECORD] > 0;
		usage.record_bytes += crash->bytes[PART_RECORD];
		usage.bytes += crash->bytes[PART_CORE] + crash->bytes[PART_STACKS] + crash->bytes[PART_RECORD];
	}
	return usage;
}

static void limit_use(struct eviction_plan *plan, struct store_limits limits)
{
	uint64_t excess = sub_or_zero(usage_of(plan, NULL).bytes + limits.other_bytes, limits.max_use_bytes);
	excess = evict_data(plan, OLDER, PRESSURE_USE, excess);

	/* The newest core of all stays. If its program has crashed before, the others do not pay for that. */
	const struct stored_crash *newest = newest_core(plan);
	if (newest && usage_of(plan, newest).records > 1)
		excess = sub_or_zero(excess, usage_of(plan, newest).bytes);
	evict_data(plan, NEWEST, PRESSURE_USE, excess);

	/* Records are the history, and small: they go only when they alone are too much. */
	excess = sub_or_zero(usage_of(plan, NULL).record_bytes, limits.max_use_bytes);
	evict_part(plan, PART_RECORD, OLDER, PRESSURE_USE, excess);
}

void eviction_plan_limits(struct eviction_plan *plan, struct store_limits limits)
{
	const struct stored_crash *newest = newest_core(plan);
	FOREACH_N(crash, plan->crashes, plan->crash_count)
		if (crash->expires_usec <= limits.now_usec && !crash->must_stay && crash != newest)
			evict(plan, crash, PART_RECORD, PRESSURE_AGE);

	uint64_t excess = sub_or_zero(usage_of(plan, NULL).records, limits.max_records);
	excess = evict_part(plan, PART_RECORD, OLDER, PRESSURE_RECORDS, excess);
	evict_part(plan, PART_RECORD, NEWEST, PRESSURE_RECORDS, excess);
	limit_use(plan, limits);
}

bool eviction_plan_room(struct eviction_plan *plan, uint64_t bytes, uint64_t uid, uint64_t program)
{
	uint64_t excess = evict_data(plan, OLDER, PRESSURE_ROOM, bytes);

	/* A program that has crashed before may replace its own newest core. A new one may displace its user's. */
	struct stored_crash like = { .uid = uid, .program = program };
	if (usage_of(plan, &like).records == 0)
		like.program = 0;
	struct round round = { .part = PART_CORE, .age = NEWEST, .pressure = PRESSURE_ROOM, .only_like = &like };
	if (run_round(plan, round, excess) == 0)
		return true;
	plan->eviction_count = 0;
	return false;
}

void eviction_plan_headroom(struct eviction_plan *plan, uint64_t bytes)
{
	evict_part(plan, PART_CORE, OLDER, PRESSURE_ROOM, bytes);
}

void eviction_plan_free(struct eviction_plan *plan)
{
	FOREACH_N(crash, plan->crashes, plan->crash_count)
		free(crash->id);
	free(plan->crashes);
	free(plan->evictions);
	*plan = (struct eviction_plan){ 0 };
}
