/*
 * Fair eviction. Each program's newest core is its last; the others are spare. All spare cores and stacks
 * go before any program's last, so a crash loop can only use up its own.
 */
#include "retention/plan.h"

struct candidate {
	struct item *item;
	uint64_t group;  /* within a user */
	uint64_t size;   /* bytes, or 1 when records are counted */
	uint64_t weight; /* what its group still uses when its turn comes */
	bool is_repeat, is_last;
};

enum tier {
	TIER_SPARE,
	TIER_LAST
};

struct round {
	enum part part;
	enum tier tier;
	enum pressure pressure;
	const struct item *only_like; /* if set, only this user's; and of this program, unless that is 0 */
};

static int compare_age(const struct item *a, const struct item *b)
{
	int order = compare_u64(a->time_usec, b->time_usec) ?: compare_u64(a->received_usec, b->received_usec);
	return order ?: (a > b) - (a < b);
}

static int compare_group(const struct candidate *a, const struct candidate *b)
{
	return compare_u64(a->item->uid, b->item->uid) ?: compare_u64(a->group, b->group);
}

static bool has_data(const struct item *item)
{
	return item->bytes[PART_CORE] || item->bytes[PART_STACKS];
}

static int by_signature(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	int order = compare_group(a, b) ?: compare_u64(a->item->signature, b->item->signature);
	return order ?: compare_age(a->item, b->item);
}

static int worth(const struct candidate *candidate)
{
	const struct item *item = candidate->item;
	return 4 * has_data(item) + 2 * (item->bytes[PART_CORE] > 0) + !candidate->is_repeat;
}

/* Within a group: bare records, then those without a core; repeats first; oldest first. */
static int by_turn(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	int order = compare_group(a, b) ?: worth(a) - worth(b);
	return order ?: compare_age(a->item, b->item);
}

static int by_weight(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	int order = a->item->awaits_upload - b->item->awaits_upload ?: compare_u64(b->weight, a->weight);
	return order ?: compare_age(a->item, b->item);
}

static void weigh(struct candidate *candidates, size_t count)
{
	qsort(candidates, count, sizeof(*candidates), by_turn);
	for (size_t i = count; i-- > 0;) {
		bool ends_group = i + 1 == count || compare_group(&candidates[i], &candidates[i + 1]) != 0;
		candidates[i].is_last = ends_group;
		candidates[i].weight = candidates[i].size + (ends_group ? 0 : candidates[i + 1].weight);
	}
}

/* Every item that has the part, with its place in its program's turn. */
static size_t gather(const struct plan *plan, struct round round, struct candidate *candidates)
{
	size_t count = 0;
	FOREACH_N(item, plan->items, plan->item_count)
		if (item->bytes[round.part] > 0)
			candidates[count++] =
				(struct candidate){ item, item->program,
				                    round.part == PART_RECORD ? 1 : item->bytes[round.part] };

	qsort(candidates, count, sizeof(*candidates), by_signature);
	for (size_t i = 0; i + 1 < count; i++)
		candidates[i].is_repeat = compare_group(&candidates[i], &candidates[i + 1]) == 0 &&
		                          candidates[i].item->signature == candidates[i + 1].item->signature;
	weigh(candidates, count);
	return count;
}

static const struct item *newest_core(const struct plan *plan)
{
	const struct item *newest = NULL;
	FOREACH_N(item, plan->items, plan->item_count)
		if (item->bytes[PART_CORE] > 0 && (!newest || compare_age(item, newest) > 0))
			newest = item;
	return newest;
}

static bool may_go(const struct candidate *candidate, struct round round)
{
	const struct item *item = candidate->item, *like = round.only_like;
	if (item->fixed || candidate->is_last != (round.tier == TIER_LAST))
		return false;
	if (round.part == PART_STACKS && item->bytes[PART_CORE] > 0)
		return false;
	if (round.part == PART_RECORD && round.pressure == PRESSURE_USE && has_data(item))
		return false;
	return !like || (item->uid == like->uid && (!like->program || item->program == like->program));
}

static uint64_t evict(struct plan *plan, struct item *item, enum part part, enum pressure pressure)
{
	uint64_t bytes = 0;
	for (enum part each = 0; each < PART_COUNT; each++)
		if (each == part || part == PART_RECORD)
			bytes += TAKE(item->bytes[each], 0);
	*APPEND(plan->evictions, plan->eviction_count) = (struct eviction){ item, part, pressure, bytes };
	return bytes;
}

/* Evicts until the excess, of bytes or of records, is gone. Gives what is left of it. */
static uint64_t run_round(struct plan *plan, struct round round, uint64_t excess)
{
	if (excess == 0)
		return 0;

	AUTO_FREE struct candidate *candidates = must(calloc(plan->item_count + 1, sizeof(*candidates)));
	size_t gathered = gather(plan, round, candidates), count = 0;
	const struct item *newest = newest_core(plan);
	FOREACH_N(candidate, candidates, gathered)
		if (candidate->item != newest && may_go(candidate, round))
			candidates[count++] = *candidate;

	/* Among last cores, the user who holds most gives way, however many programs that is spread over. */
	if (round.tier == TIER_LAST) {
		FOREACH_N(candidate, candidates, count)
			candidate->group = 0;
		weigh(candidates, count);
	}

	qsort(candidates, count, sizeof(*candidates), by_weight);
	for (size_t i = 0; i < count && excess > 0; i++) {
		uint64_t bytes = evict(plan, candidates[i].item, round.part, round.pressure);
		excess = sub_or_zero(excess, round.pressure == PRESSURE_RECORDS ? 1 : bytes);
	}
	return excess;
}

static uint64_t evict_spares(struct plan *plan, enum pressure pressure, uint64_t excess)
{
	excess = run_round(plan, (struct round){ PART_CORE, TIER_SPARE, pressure }, excess);
	return run_round(plan, (struct round){ PART_STACKS, TIER_SPARE, pressure }, excess);
}

struct usage {
	uint64_t records, bytes, record_bytes;
};

/* Of one program, or of all if like is NULL. */
static struct usage usage_of(const struct plan *plan, const struct item *like)
{
	struct usage usage = { 0 };
	FOREACH_N(item, plan->items, plan->item_count) {
		if (like && (item->uid != like->uid || item->program != like->program))
			continue;
		usage.records += item->bytes[PART_RECORD] > 0;
		usage.record_bytes += item->bytes[PART_RECORD];
		usage.bytes += item->bytes[PART_CORE] + item->bytes[PART_STACKS] + item->bytes[PART_RECORD];
	}
	return usage;
}

static void limit_use(struct plan *plan, struct limits limits)
{
	uint64_t excess = sub_or_zero(usage_of(plan, NULL).bytes + limits.other_bytes, limits.max_use_bytes);
	excess = evict_spares(plan, PRESSURE_USE, excess);

	/* The newest core stays. If its program has crashed before, the others do not pay for that. */
	const struct item *newest = newest_core(plan);
	if (newest && usage_of(plan, newest).records > 1)
		excess = sub_or_zero(excess, usage_of(plan, newest).bytes);
	excess = run_round(plan, (struct round){ PART_CORE, TIER_LAST, PRESSURE_USE }, excess);
	run_round(plan, (struct round){ PART_STACKS, TIER_LAST, PRESSURE_USE }, excess);

	/* Records are the history, and small: they go only when they alone are too much. */
	run_round(plan, (struct round){ PART_RECORD, TIER_SPARE, PRESSURE_USE },
	          sub_or_zero(usage_of(plan, NULL).record_bytes, limits.max_use_bytes));
}

void plan_limits(struct plan *plan, struct limits limits)
{
	const struct item *newest = newest_core(plan);
	FOREACH_N(item, plan->items, plan->item_count)
		if (item->expires_usec <= limits.now_usec && !item->fixed && item != newest)
			evict(plan, item, PART_RECORD, PRESSURE_AGE);

	uint64_t excess = sub_or_zero(usage_of(plan, NULL).records, limits.max_records);
	excess = run_round(plan, (struct round){ PART_RECORD, TIER_SPARE, PRESSURE_RECORDS }, excess);
	run_round(plan, (struct round){ PART_RECORD, TIER_LAST, PRESSURE_RECORDS }, excess);
	limit_use(plan, limits);
}

bool plan_room(struct plan *plan, uint64_t bytes, uint64_t uid, uint64_t program)
{
	struct item like = { .uid = uid, .program = program };
	uint64_t excess = evict_spares(plan, PRESSURE_ROOM, bytes);

	/* A program that has crashed before may replace its own last core. A new one may displace its user's. */
	if (usage_of(plan, &like).records == 0)
		like.program = 0;
	excess = run_round(plan, (struct round){ PART_CORE, TIER_LAST, PRESSURE_ROOM, &like }, excess);
	if (excess > 0)
		plan->eviction_count = 0;
	return excess == 0;
}

void plan_headroom(struct plan *plan, uint64_t bytes)
{
	run_round(plan, (struct round){ PART_CORE, TIER_SPARE, PRESSURE_ROOM }, bytes);
}

void plan_free(struct plan *plan)
{
	FOREACH_N(item, plan->items, plan->item_count)
		free(item->id);
	free(plan->items);
	free(plan->evictions);
	*plan = (struct plan){ 0 };
}
