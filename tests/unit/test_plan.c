#include "config/config.h"
#include "crash/plan.h"
#include "unit.h"

static struct plan plan_with(const char *text, struct situation situation)
{
	AUTO(config_free) struct config config;
	config_init(&config);
	config_parse(&config, "conf", text, strlen(text));
	situation.settings = &config.settings;
	struct plan plan = plan_make(situation);
	plan.situation.settings = NULL;
	return plan;
}

static struct situation crash(uint64_t core_bytes, uint64_t touched_bytes, uint64_t room_bytes)
{
	return (struct situation){
		.limits = { .soft_bytes = 0, .hard_bytes = UNLIMITED },
		.core_bytes = core_bytes,
		.touched_bytes = touched_bytes,
		.room_bytes = room_bytes,
	};
}

TEST(auto_splices_small_cores_and_reads_large_ones)
{
	assert_int_equal(plan_with("", crash(MIB, MIB, GIB)).method, METHOD_SPLICE);
	assert_int_equal(plan_with("", crash(100 * MIB, 100 * MIB, GIB)).method, METHOD_DIRECT);
	assert_int_equal(plan_with("", crash(1024 * GIB, MIB, GIB)).needed_bytes, MIB);
}

TEST(a_method_that_cannot_be_had_falls_back_by_density)
{
	struct situation situation = crash(100 * MIB, 99 * MIB, GIB);
	situation.cannot_read_directly = true;
	assert_int_equal(plan_with("Method=direct", situation).method, METHOD_SPLICE);
	situation.touched_bytes = MIB;
	assert_int_equal(plan_with("Method=direct", situation).method, METHOD_COPY);
	assert_int_equal(plan_with("Method=splice", crash(10 * GIB, MIB, GIB)).method, METHOD_COPY);
}

TEST(a_core_that_does_not_fit_steps_down)
{
	assert_int_equal(plan_with("", crash(GIB, GIB, 500 * MIB)).method, METHOD_COMPRESS);
	assert_int_equal(plan_with("Compress=no", crash(GIB, GIB, 500 * MIB)).keep, KEEP_STACKS);
	assert_int_equal(plan_with("", crash(GIB, GIB, 3 * MIB)).keep, KEEP_STACKS);
	assert_int_equal(plan_with("MaxSize=1M", crash(GIB, GIB, 9 * GIB)).shortfall, SHORTFALL_MAX_SIZE);
}

TEST(a_busy_listener_keeps_stacks_but_never_more_than_was_allowed)
{
	struct situation situation = crash(MIB, MIB, GIB);
	situation.listener_is_busy = true;
	assert_int_equal(plan_with("", situation).keep, KEEP_STACKS);
	assert_int_equal(plan_with("", situation).shortfall, SHORTFALL_BUSY);
	situation.limits.hard_bytes = 0;
	assert_int_equal(plan_with("", situation).keep, KEEP_RECORD);
}

TEST(only_a_hard_limit_of_0_opts_out_by_default)
{
	struct situation situation = crash(MIB, MIB, GIB);
	assert_int_equal(plan_with("", situation).keep, KEEP_FULL);
	assert_int_equal(plan_with("CoreLimit=obey\nKeep=stacks", situation).keep, KEEP_RECORD);
	situation.limits.hard_bytes = 0;
	assert_int_equal(plan_with("", situation).keep, KEEP_RECORD);
	assert_int_equal(plan_with("CoreLimit=ignore", situation).keep, KEEP_FULL);
}

RUN(cmocka_unit_test(auto_splices_small_cores_and_reads_large_ones),
    cmocka_unit_test(a_method_that_cannot_be_had_falls_back_by_density),
    cmocka_unit_test(a_core_that_does_not_fit_steps_down),
    cmocka_unit_test(a_busy_listener_keeps_stacks_but_never_more_than_was_allowed),
    cmocka_unit_test(only_a_hard_limit_of_0_opts_out_by_default))
