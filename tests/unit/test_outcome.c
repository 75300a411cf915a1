#include "crash/outcome.h"
#include "unit.h"

static const struct settings settings = {
	.directory = "/store",
	.keep_free = { .bytes = GIB, .millionths = UNLIMITED },
	.keep = KEEP_STACKS,
	.burst = 5,
	.max_hold_usec = 3 * SEC,
	.max_stall_usec = 7 * SEC,
};

static const struct plan full = {
	.situation = { .settings = &settings },
	.keep = KEEP_FULL,
	.needed_bytes = 8 * MIB,
	.max_bytes = 5 * MIB,
	.max_shortfall = SHORTFALL_MAX_SIZE,
};

/* Every way in which a transfer can stop, in the order of the enum, and what the reason has to name. */
static const struct way {
	enum stop stop;
	int error;
	const char *words;
	enum outcome with_nothing; /* if neither a byte of the core nor the stacks were kept */
} ways[] = {
	{ STOP_AT_END, 0, "The stream was cut", OUTCOME_FAILED },
	{ STOP_DUMP_ABORTED, 0, "killed or frozen", OUTCOME_FAILED },
	{ STOP_MAX_HOLD, 0, "MaxHold=3s", OUTCOME_FAILED },
	{ STOP_MAX_STALL, 0, "MaxStall=7s", OUTCOME_FAILED },
	{ STOP_AT_FLOOR, 0, "/store came down to KeepFree=1G", OUTCOME_SKIPPED },
	{ STOP_AT_MAX_SIZE, 0, "the MaxSize of 5M", OUTCOME_SKIPPED },
	{ STOP_HANDLER_DIED, 0, "The handler died", OUTCOME_FAILED },
	{ STOP_MEMORY_WIPED, 0, "wiped", OUTCOME_FAILED },
	{ STOP_MEMORY_GIVEN_UP, 0, "Memory ran short", OUTCOME_FAILED },
	{ STOP_FILE_CHANGED, 0, "opened for writing", OUTCOME_FAILED },
	{ STOP_READ_FAILED, -EIO, "input could not be read: Input/output error", OUTCOME_FAILED },
	{ STOP_WRITE_FAILED, -EROFS, "moved into /store: Read-only", OUTCOME_FAILED },
	{ STOP_MEMORY_UNREADABLE, -ENOMEM, "memory could not be read after its early release: Cannot allocate",
	  OUTCOME_FAILED },
};

static struct result result_of(enum stop stop, int error, uint64_t good_bytes, enum stacks_status stacks)
{
	return (struct result){
		.head_status = HEAD_VALID,
		.core_bytes = 8 * MIB,
		.core = { .stop = stop, .error = error, .good_bytes = good_bytes },
		.stacks = { .status = stacks, .error = -EIO },
	};
}

static void expect(const struct plan *plan, struct result result, enum outcome outcome, const char *words)
{
	AUTO_FREE char *reason = NULL;
	assert_string_equal(outcome_names[outcome_judge(plan, &result, &reason)], outcome_names[outcome]);
	if (words)
		assert_contains(reason, words);
	else
		assert_null(reason);
}

TEST(every_stop_has_its_outcome_and_its_own_reason)
{
	assert_int_equal(COUNT(ways), STOP_COUNT - 1);
	FOREACH(way, ways) {
		assert_int_equal(way->stop, way - ways + 1);
		struct result midway = result_of(way->stop, way->error, MIB, STACKS_KEPT);
		if (way->stop == STOP_MEMORY_WIPED) {
			expect(&full, midway, OUTCOME_STACKS, way->words);
		} else {
			expect(&full, midway, OUTCOME_TRUNCATED, way->words);
			expect(&full, midway, OUTCOME_TRUNCATED, "truncated after 1M of 8M");
		}
		expect(&full, result_of(way->stop, way->error, 0, STACKS_KEPT), OUTCOME_STACKS, way->words);
		expect(&full, result_of(way->stop, way->error, 0, STACKS_UNREADABLE), way->with_nothing, way->words);
	}
}

TEST(a_core_is_complete_only_with_its_last_byte)
{
	expect(&full, result_of(STOP_AT_END, 0, 8 * MIB, STACKS_UNREADABLE), OUTCOME_COMPLETE, NULL);
	expect(&full, result_of(STOP_MAX_HOLD, 0, 8 * MIB, STACKS_KEPT), OUTCOME_COMPLETE, NULL);
	expect(&full, result_of(STOP_AT_END, 0, 8 * MIB - 1, STACKS_KEPT), OUTCOME_TRUNCATED, "cut");
	expect(&full, result_of(STOP_MEMORY_WIPED, 0, 8 * MIB, STACKS_KEPT), OUTCOME_STACKS, "wiped");

	struct result with_gaps = result_of(STOP_MEMORY_GIVEN_UP, 0, 8 * MIB, STACKS_KEPT);
	with_gaps.core.missing_bytes = 3 * MIB;
	expect(&full, with_gaps, OUTCOME_TRUNCATED, "lacks 3M of 8M");
}

TEST(an_error_of_a_write_is_never_taken_for_something_else)
{
	static const int errors[] = { EAGAIN, EPIPE, ETIMEDOUT, EFBIG, EOWNERDEAD, EINVAL, ENODATA, ENOSPC, EDQUOT };
	FOREACH(error, errors)
		expect(&full, result_of(STOP_WRITE_FAILED, -*error, MIB, STACKS_KEPT), OUTCOME_TRUNCATED,
		       strerror(*error));
}

TEST(a_core_that_was_only_tried_is_dropped_if_it_does_not_fit)
{
	struct plan tried = full;
	tried.may_not_fit = true;
	tried.shortfall = SHORTFALL_NO_ROOM;
	expect(&tried, result_of(STOP_AT_FLOOR, 0, MIB, STACKS_KEPT), OUTCOME_STACKS, "the core needs 8M");
	expect(&tried, result_of(STOP_WRITE_FAILED, -EDQUOT, MIB, STACKS_KEPT), OUTCOME_STACKS, "quota");
	expect(&tried, result_of(STOP_DUMP_ABORTED, 0, MIB, STACKS_KEPT), OUTCOME_TRUNCATED, "killed");
	expect(&tried, result_of(STOP_AT_END, 0, 8 * MIB, STACKS_KEPT), OUTCOME_COMPLETE, NULL);
}

TEST(a_plan_without_a_core_gives_its_cause_and_what_became_of_the_stacks)
{
	struct plan plan = full;
	plan.keep = KEEP_STACKS;
	plan.shortfall = SHORTFALL_BURST;
	expect(&plan, result_of(STOP_NONE, 0, 0, STACKS_KEPT), OUTCOME_STACKS, "Burst=5");
	expect(&plan, result_of(STOP_NONE, 0, 0, STACKS_UNREADABLE), OUTCOME_SKIPPED, "either: they could not be read");
	expect(&plan, result_of(STOP_NONE, 0, 0, STACKS_AT_FLOOR), OUTCOME_SKIPPED, "either: there is no space");
	expect(&plan, result_of(STOP_NONE, 0, 0, STACKS_AT_MAX_SIZE), OUTCOME_SKIPPED, "either: they are over");
	expect(&plan, result_of(STOP_NONE, 0, 0, STACKS_WRITE_FAILED), OUTCOME_SKIPPED, "either: Input/output");

	plan.keep = KEEP_RECORD;
	plan.shortfall = SHORTFALL_OPTED_OUT;
	expect(&plan, result_of(STOP_NONE, 0, 0, STACKS_UNREADABLE), OUTCOME_SKIPPED, "opted out");
}

TEST(what_is_no_core_fails_and_says_whether_its_bytes_are_kept)
{
	struct result result = result_of(STOP_AT_END, 0, MIB, STACKS_UNREADABLE);
	result.head_status = HEAD_NOT_A_CORE;
	expect(&full, result, OUTCOME_FAILED, "not an ELF core of this machine's byte order; its bytes are kept");
	result.head_status = HEAD_UNREADABLE;
	expect(&full, result, OUTCOME_TRUNCATED, "of its headers");
	result.core.good_bytes = 0;
	expect(&full, result, OUTCOME_FAILED, "empty");
	result.core.stop = STOP_MAX_STALL;
	expect(&full, result, OUTCOME_FAILED, "MaxStall");
	result.head_status = HEAD_CORRUPT;
	expect(&full, result, OUTCOME_FAILED, "none of it is kept. The capture made no progress");
}

RUN(cmocka_unit_test(every_stop_has_its_outcome_and_its_own_reason),
    cmocka_unit_test(a_core_is_complete_only_with_its_last_byte),
    cmocka_unit_test(an_error_of_a_write_is_never_taken_for_something_else),
    cmocka_unit_test(a_core_that_was_only_tried_is_dropped_if_it_does_not_fit),
    cmocka_unit_test(a_plan_without_a_core_gives_its_cause_and_what_became_of_the_stacks),
    cmocka_unit_test(what_is_no_core_fails_and_says_whether_its_bytes_are_kept))
