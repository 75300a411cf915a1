/*
 * Whoever holds most gives way first: among users, then among a user's services, then among a service's programs. So
 * nobody gains by spreading crashes over many names.
 *
 * The whole order is found by sorting, without evicting one crash at a time. A group's crashes are put in the order in
 * which that group would give them up. Each then gets as its weight what the group still holds at that point: its own
 * size and that of all behind it. Sorting several groups together by falling weight always takes next from the one that
 * holds most. This is done for programs, then for services, and then for users.
 */
#include "store/retention/turns.h"

/* Within one user's crashes, cores and stacks go in this order. The first rank goes first among all users. */
enum rank {
	SETTLED_REPEAT,
	REPEAT,
	SETTLED_ONLY,
	ONLY
};

struct candidate {
	struct stored_crash *crash;
	uint64_t size;   /* bytes, or 1 when records are counted */
	uint64_t weight; /* what its group still holds when its turn comes */
	int worth;       /* within a group, the lowest goes first */
	enum standing standing;
	enum rank rank;
	bool is_repeat; /* a newer crash of its program has the same signature, and this part too */
	bool stays;     /* in this round */
};

static size_t gather(struct stored_crash *crashes, size_t crash_count, struct round round, struct candidate *candidates)
{
	size_t count = 0;
	FOREACH_N(crash, crashes, crash_count) {
		bool goes_with_older_cores =
			round.part == PART_CORE && round.standing == OLDER && stored_crash_is_mostly_binaries(crash);
		if (crash->bytes[round.part] == 0 && !goes_with_older_cores)
			continue;
		struct candidate candidate = { .crash = crash, .size = 1 };
		if (round.part != PART_RECORD)
			candidate.size = crash->bytes[round.part] + stored_crash_binary_share(crash);
		candidates[count++] = candidate;
	}
	return count;
}

static int by_program_and_signature(const void *left, const void *right)
{
	const struct stored_crash *a = ((const struct candidate *)left)->crash;
	const struct stored_crash *b = ((const struct candidate *)right)->crash;
	if (!owners_are_kin(a->owner, b->owner, SAME_PROGRAM))
		return owners_compare(a->owner, b->owner, SAME_PROGRAM);
	if (a->signature != b->signature)
		return compare_u64(a->signature, b->signature);
	return stored_crash_compare_age(a, b);
}

static bool are_of_one_bug(const struct stored_crash *a, const struct stored_crash *b)
{
	return a->signature == b->signature && owners_are_kin(a->owner, b->owner, SAME_PROGRAM);
}

static enum rank find_rank(const struct candidate *candidate)
{
	if (candidate->is_repeat)
		return candidate->crash->is_settled ? SETTLED_REPEAT : REPEAT;
	return candidate->crash->is_settled ? SETTLED_ONLY : ONLY;
}

/* Bare records go first, then those without a core. Each kind goes by its rank. */
static void set_worths(struct candidate *candidates, size_t count, enum part part)
{
	bool newer_has_part = false;
	for (size_t i = count; i-- > 0;) {
		struct candidate *candidate = &candidates[i];
		const struct stored_crash *crash = candidate->crash;
		bool has_newer = i + 1 < count && are_of_one_bug(crash, candidates[i + 1].crash);
		newer_has_part = has_newer && (newer_has_part || candidates[i + 1].crash->bytes[part] > 0);
		candidate->is_repeat = newer_has_part || crash->bytes[part] == 0;

		enum rank rank = find_rank(candidate);
		candidate->worth = 8 * stored_crash_has_data(crash) + 4 * (crash->bytes[PART_CORE] > 0) + (int)rank;
		if (part != PART_RECORD)
			candidate->rank = rank;
	}
}

/*
 * Removing a record skips its pending hooks, so such a record goes after the others. It goes last of all if it may be a
 * new bug.
 */
static void raise_worth_for_hooks(struct candidate *candidate)
{
	if (candidate->crash->awaited_hooks == 0 && !candidate->crash->awaits_sentry)
		return;
	candidate->worth += 16;
	if (!candidate->is_repeat || candidate->crash->signature == 0)
		candidate->worth += 16;
}

static int compare_worth(const struct candidate *a, const struct candidate *b)
{
	if (a->worth != b->worth)
		return a->worth - b->worth;
	return stored_crash_compare_age(a->crash, b->crash);
}

/* In each group, marks the crash that would be kept longest, unless its bug is settled. The candidates are sorted by
 * their owners. */
static void mark_last(struct candidate *candidates, size_t count, enum kinship kinship, enum standing standing)
{
	struct candidate *best = candidates;
	for (size_t i = 0; i < count; i++) {
		if (compare_worth(&candidates[i], best) > 0)
			best = &candidates[i];
		if (i + 1 == count || !owners_are_kin(best->crash->owner, candidates[i + 1].crash->owner, kinship)) {
			if (!best->crash->is_settled)
				best->standing = standing;
			best = &candidates[i + 1];
		}
	}
}

static bool may_go(const struct candidate *candidate, struct round round)
{
	const struct stored_crash *crash = candidate->crash;
	if (crash->must_stay || candidate->standing != round.standing)
		return false;
	if (round.part == PART_STACKS && crash->bytes[PART_CORE] > 0)
		return false;
	if (round.part == PART_RECORD && crash->hook_is_running)
		return false;
	return owners_are_kin(crash->owner, round.owner, round.kinship);
}

static int by_turn(const void *left, const void *right, void *kinship)
{
	const struct candidate *a = left, *b = right;
	int order = owners_compare(a->crash->owner, b->crash->owner, *(const enum kinship *)kinship);
	if (order != 0)
		return order;
	if (a->stays != b->stays)
		return a->stays - b->stays;
	if (a->crash->awaits_upload != b->crash->awaits_upload)
		return a->crash->awaits_upload - b->crash->awaits_upload;
	bool goes_by_rank = *(const enum kinship *)kinship != ANYONE || MIN(a->rank, b->rank) == SETTLED_REPEAT;
	if (a->rank != b->rank && goes_by_rank)
		return (int)a->rank - (int)b->rank;
	if (a->weight != b->weight)
		return compare_u64(b->weight, a->weight);
	return compare_worth(a, b);
}

/* Sorts each group of this kinship by the weights of its subgroups, and then gives the weights of the group itself. */
static void weigh(struct candidate *candidates, size_t count, enum kinship kinship)
{
	qsort_r(candidates, count, sizeof(*candidates), by_turn, &kinship);
	for (size_t i = count; i-- > 0;) {
		candidates[i].weight = candidates[i].size;
		if (i + 1 < count &&
		    owners_are_kin(candidates[i].crash->owner, candidates[i + 1].crash->owner, kinship))
			candidates[i].weight += candidates[i + 1].weight;
	}
}

struct stored_crash **turns_find(struct stored_crash *crashes, size_t crash_count, struct round round)
{
	AUTO_FREE struct candidate *candidates = must(calloc(crash_count + 1, sizeof(*candidates)));
	size_t count = gather(crashes, crash_count, round, candidates);
	qsort(candidates, count, sizeof(*candidates), by_program_and_signature);
	set_worths(candidates, count, round.part);
	mark_last(candidates, count, SAME_PROGRAM, LAST_OF_PROGRAM);
	mark_last(candidates, count, SAME_SERVICE, LAST_OF_SERVICE);
	mark_last(candidates, count, SAME_USER, LAST_OF_USER);

	const struct stored_crash *newest = stored_crashes_newest_core(crashes, crash_count);
	FOREACH_N(candidate, candidates, count) {
		candidate->stays = candidate->crash == newest || !may_go(candidate, round);
		if (round.part == PART_RECORD)
			raise_worth_for_hooks(candidate);
	}

	/* A round of the last crash of each program or service has no order within those, and skips their level. */
	if (round.standing == OLDER)
		weigh(candidates, count, SAME_PROGRAM);
	if (round.standing <= LAST_OF_PROGRAM)
		weigh(candidates, count, SAME_SERVICE);
	weigh(candidates, count, SAME_USER);
	weigh(candidates, count, ANYONE);

	struct stored_crash **turns = must(calloc(count + 1, sizeof(struct stored_crash *)));
	for (size_t i = 0; i < count && !candidates[i].stays; i++)
		turns[i] = candidates[i].crash;
	return turns;
}
