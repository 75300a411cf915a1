#include "policy/eviction.h"
#include "unit.h"

/* Each is newer than the last. */
static struct stored_crash *add(struct eviction_plan *plan, uint64_t program, uint64_t signature, uint64_t core_bytes)
{
	struct stored_crash *crash = APPEND(plan->crashes, plan->crash_count);
	*crash = (struct stored_crash){ NULL,
		                        0,
		                        program,
		                        signature,
		                        plan->crash_count,
		                        .expires_usec = UNLIMITED,
		                        .bytes = { core_bytes, 10, 1 } };
	return crash;
}

static void limit_use(struct eviction_plan *plan, uint64_t bytes)
{
	eviction_plan_limits(plan, (struct store_limits){ .max_records = UNLIMITED, .max_use_bytes = bytes });
}

static void assert_evicted(const struct eviction_plan *plan, const char *indexes)
{
	AUTO_FREE char *found = text_copy("");
	FOREACH_N(eviction, plan->evictions, plan->eviction_count)
		text_append(&found, "%c%td ", "csr"[eviction->part], eviction -> crash - plan -> crashes);
	assert_string_equal(text_trim(found), indexes);
}

TEST(the_heaviest_program_gives_its_repeats_first)
{
	AUTO(eviction_plan_free) struct eviction_plan plan = { 0 };
	add(&plan, 1, 1, 1000);
	add(&plan, 1, 1, 1000);
	add(&plan, 2, 7, 1500);
	add(&plan, 2, 8, 1500);
	add(&plan, 2, 8, 1500);
	limit_use(&plan, 2600);
	assert_evicted(&plan, "c3 c2 c0");
}

TEST(what_awaits_upload_goes_last_but_goes)
{
	AUTO(eviction_plan_free) struct eviction_plan plan = { 0 };
	add(&plan, 1, 1, 1000)->awaits_upload = true;
	add(&plan, 1, 1, 1000);
	add(&plan, 1, 1, 1000);
	assert_true(eviction_plan_room(&plan, 1500, 0, 1));
	assert_evicted(&plan, "c1 c0");
}

TEST(nothing_is_evicted_in_vain)
{
	AUTO(eviction_plan_free) struct eviction_plan plan = { 0 };
	add(&plan, 1, 1, 1000);
	add(&plan, 1, 1, 1000);
	assert_false(eviction_plan_room(&plan, 5000, 0, 1));
	assert_evicted(&plan, "");
}

TEST(headroom_takes_older_cores_and_no_newest_one)
{
	AUTO(eviction_plan_free) struct eviction_plan plan = { 0 };
	add(&plan, 1, 1, 1000);
	for (int i = 0; i < 4; i++)
		add(&plan, 2, 1, 1000);
	assert_true(eviction_plan_room(&plan, 500, 0, 2));
	eviction_plan_headroom(&plan, 500);
	assert_evicted(&plan, "c1 c2");
	eviction_plan_headroom(&plan, 5000);
	assert_evicted(&plan, "c1 c2 c3");
}

TEST(a_user_with_many_programs_pays_before_one_with_one)
{
	AUTO(eviction_plan_free) struct eviction_plan plan = { 0 };
	add(&plan, 1, 1, 1000)->uid = 1001;
	for (uint64_t program = 2; program < 6; program++)
		add(&plan, program, 1, 1000);
	limit_use(&plan, 3500);
	assert_evicted(&plan, "c1 c2");
}

TEST(a_crash_loop_never_costs_another_program_its_only_core)
{
	uint64_t seed = 1, evictions = 0;
	for (int round = 0; round < 300; round++) {
		AUTO(eviction_plan_free) struct eviction_plan plan = { 0 };
		uint64_t others = 1 + draw(&seed, 5), max_use = 200 + draw(&seed, 3000);
		for (uint64_t program = 1; program <= others; program++)
			max_use += add(&plan, program, 0, 100 + draw(&seed, 900))->bytes[PART_CORE] + 11;
		size_t pinned = others + draw(&seed, 60);

		for (uint64_t crashes = 2 + draw(&seed, 60); crashes > 0; crashes--) {
			bool is_pinned = plan.crash_count == pinned;
			add(&plan, 99, draw(&seed, 4), 100 + draw(&seed, 5000))->must_stay = is_pinned;
			if (plan.crash_count > others + 1)
				limit_use(&plan, max_use);
			evictions += TAKE(plan.eviction_count, 0);
		}

		uint64_t used = 0, protected = 0;
		for (size_t i = 0; i < plan.crash_count; i++) {
			const struct stored_crash *crash = &plan.crashes[i];
			bool must_stay = i < others || crash->must_stay || i + 1 == plan.crash_count;
			assert_true(crash->bytes[PART_RECORD] > 0 && (crash->bytes[PART_CORE] > 0 || !must_stay));
			assert_true(crash->bytes[PART_STACKS] > 0 || crash->bytes[PART_CORE] == 0);
			used += crash->bytes[PART_CORE] + crash->bytes[PART_STACKS] + 1;
			protected += must_stay ? crash->bytes[PART_CORE] + 11 : 1;
		}
		assert_true(used <= MAX(max_use, protected));
	}
	assert_true(evictions > 1000);
}

TEST(records_go_by_count_from_the_program_with_most)
{
	AUTO(eviction_plan_free) struct eviction_plan plan = { 0 };
	add(&plan, 1, 1, 1000);
	add(&plan, 2, 1, 1000);
	add(&plan, 2, 1, 0);
	add(&plan, 2, 1, 1000);
	eviction_plan_limits(&plan, (struct store_limits){ .max_records = 2, .max_use_bytes = UNLIMITED });
	assert_evicted(&plan, "r2 r1");
}

RUN(cmocka_unit_test(the_heaviest_program_gives_its_repeats_first),
    cmocka_unit_test(what_awaits_upload_goes_last_but_goes), cmocka_unit_test(nothing_is_evicted_in_vain),
    cmocka_unit_test(headroom_takes_older_cores_and_no_newest_one),
    cmocka_unit_test(a_user_with_many_programs_pays_before_one_with_one),
    cmocka_unit_test(a_crash_loop_never_costs_another_program_its_only_core),
    cmocka_unit_test(records_go_by_count_from_the_program_with_most))
