#include "store/retention/eviction.h"
#include "unit.h"

#define MAX_CRASHES 80
#define STACKS_BYTES 10

/* A store that exists only in memory. */
struct model {
	struct stored_crash crashes[MAX_CRASHES];
	struct stored_binary binaries[MAX_CRASHES], *needed[MAX_CRASHES][2];
	size_t binary_count;
	struct eviction_plan plan;
};

#define NEW_MODEL(name) AUTO(model_free) struct model name = { .plan.crashes = (name).crashes }

static void model_free(struct model *model)
{
	eviction_plan_free(&model->plan);
}

/* The one program of a service of root's. */
static struct owner service(uint64_t number)
{
	return (struct owner){ .service = number, .program = number };
}

/* Each is newer than the last. */
static struct stored_crash *add(struct model *model, struct owner owner, uint64_t signature, uint64_t core_bytes)
{
	size_t index = model->plan.crash_count++;
	model->crashes[index] = (struct stored_crash){
		.owner = owner,
		.signature = signature,
		.arrived_usec = index + 1,
		.bytes = { core_bytes, STACKS_BYTES, 1 },
		.binaries = model->needed[index],
	};
	return &model->crashes[index];
}

static struct stored_binary *build(struct model *model, uint64_t bytes)
{
	struct stored_binary *binary = &model->binaries[model->binary_count++];
	*binary = (struct stored_binary){ .name = (char *)"binary", .bytes = bytes };
	return binary;
}

static struct stored_crash *needing(struct stored_crash *crash, struct stored_binary *binary)
{
	crash->binaries[crash->binary_count++] = binary;
	binary->users++;
	return crash;
}

static uint64_t used_bytes(const struct model *model)
{
	uint64_t bytes = 0;
	FOREACH_N(crash, model->crashes, model->plan.crash_count)
		bytes += crash->bytes[PART_CORE] + crash->bytes[PART_STACKS] + crash->bytes[PART_RECORD];
	FOREACH_N(binary, model->binaries, model->binary_count)
		if (binary->users > 0)
			bytes += binary->bytes;
	return bytes;
}

static void limit_use(struct model *model, uint64_t bytes)
{
	eviction_plan_limits(&model->plan, (struct store_limits){ .max_records = UNLIMITED, .max_use_bytes = bytes });
}

static void limit_records(struct model *model, uint64_t count)
{
	eviction_plan_limits(&model->plan, (struct store_limits){ .max_records = count, .max_use_bytes = UNLIMITED });
}

/* "c3 r0" means the core of the fourth crash, and then the record of the first. */
static void assert_evicted(const struct model *model, const char *expected)
{
	static const char letters[] = { [PART_CORE] = 'c', [PART_STACKS] = 's', [PART_RECORD] = 'r' };
	AUTO_FREE char *found = text_copy("");
	FOREACH_N(eviction, model->plan.evictions, model->plan.eviction_count)
		text_append(&found, "%c%td ", letters[eviction->part], eviction->crash - model->crashes);
	assert_string_equal(text_trim(found), expected);
}

TEST(the_heaviest_service_gives_its_repeats_first)
{
	NEW_MODEL(model);
	add(&model, service(1), 1, 1000);
	add(&model, service(1), 1, 1000);
	add(&model, service(2), 7, 1500);
	add(&model, service(2), 8, 1500);
	add(&model, service(2), 8, 1500);
	limit_use(&model, 2600);
	assert_evicted(&model, "c3 c0 c2");
}

TEST(what_awaits_upload_goes_last_but_goes)
{
	NEW_MODEL(model);
	add(&model, service(1), 1, 1000)->awaits_upload = true;
	add(&model, service(1), 1, 1000);
	add(&model, service(1), 1, 1000);
	assert_true(eviction_plan_room(&model.plan, 1500, service(1)));
	assert_evicted(&model, "c1 c0");
}

TEST(nothing_is_evicted_in_vain)
{
	NEW_MODEL(model);
	add(&model, service(1), 1, 1000);
	add(&model, service(1), 1, 1000);
	assert_false(eviction_plan_room(&model.plan, 5000, service(1)));
	assert_evicted(&model, "");
}

TEST(headroom_takes_older_cores_and_no_newest_one)
{
	NEW_MODEL(model);
	add(&model, service(1), 1, 1000);
	for (int i = 0; i < 4; i++)
		add(&model, service(2), 1, 1000);
	assert_true(eviction_plan_room(&model.plan, 500, service(2)));
	eviction_plan_headroom(&model.plan, 500);
	assert_evicted(&model, "c1 c2");
	eviction_plan_headroom(&model.plan, 5000);
	assert_evicted(&model, "c1 c2 c3");
}

TEST(a_user_with_many_services_pays_before_one_with_one)
{
	NEW_MODEL(model);
	add(&model, (struct owner){ .uid = 1001 }, 1, 1000);
	for (uint64_t number = 2; number < 6; number++)
		add(&model, service(number), 1, 1000);
	limit_use(&model, 3500);
	assert_evicted(&model, "c1 c2");
}

TEST(a_binary_goes_with_the_last_crash_that_needs_it)
{
	NEW_MODEL(model);
	struct stored_binary *old_build = build(&model, 5000);
	needing(add(&model, service(1), 1, 100), old_build);
	needing(add(&model, service(1), 1, 100), old_build);
	needing(add(&model, service(1), 1, 100), build(&model, 5000));
	limit_use(&model, 6000);
	assert_evicted(&model, "c0 c1 s0 s1");
	assert_int_equal(model.plan.freed_binaries.count, 1);
	assert_int_equal(model.plan.evictions[3].bytes, 5000 + STACKS_BYTES);
}

TEST(records_go_by_count_from_the_service_with_most)
{
	NEW_MODEL(model);
	add(&model, service(1), 1, 1000);
	add(&model, service(2), 1, 1000);
	add(&model, service(2), 1, 0);
	add(&model, service(2), 1, 1000);
	limit_records(&model, 2);
	assert_evicted(&model, "r2 r1");
}

TEST(of_the_crashes_that_await_a_hook_only_repeats_go)
{
	NEW_MODEL(model);
	add(&model, service(1), 7, 0)->awaited_hooks = 1;
	add(&model, service(1), 8, 0)->awaited_hooks = 1;
	add(&model, service(1), 9, 0);
	add(&model, service(1), 8, 0)->awaited_hooks = 1;
	limit_records(&model, 2);
	assert_evicted(&model, "r2 r1");
}

/* What the one who keeps crashing changes from crash to crash. */
enum disguise {
	NO_DISGUISE,
	PROGRAM_NAMES,
	SERVICE_NAMES /* as another user than the quiet ones */
};

/* Gives the bytes that they take. */
static uint64_t add_quiet_services(struct model *model, enum disguise disguise, struct stored_binary *library,
                                   uint64_t *seed)
{
	for (uint64_t number = 1 + draw(seed, 5); number > 0; number--) {
		struct owner owner = { .uid = draw(seed, 2), .service = number, .program = draw(seed, 2) };
		if (disguise == SERVICE_NAMES)
			owner.uid = 1000 + number;
		struct stored_crash *crash = add(model, owner, 0, 100 + draw(seed, 900));
		needing(needing(crash, build(model, draw(seed, 3000))), library);
	}
	return used_bytes(model);
}

/* Gives the number of evictions. */
static size_t run_crash_loop(enum disguise disguise, uint64_t *seed)
{
	NEW_MODEL(model);
	struct stored_binary *library = build(&model, draw(seed, 2000)), *executable = build(&model, 500);
	uint64_t quiet_bytes = add_quiet_services(&model, disguise, library, seed);
	uint64_t max_use = quiet_bytes + 200 + draw(seed, 9000);
	size_t quiet_count = model.plan.crash_count, pinned = quiet_count + draw(seed, 60);

	for (uint64_t left = 2 + draw(seed, 60); left > 0; left--) {
		struct owner owner = { .service = 99 };
		if (disguise == PROGRAM_NAMES)
			owner.program = draw(seed, 30);
		if (disguise == SERVICE_NAMES)
			owner.service += draw(seed, 30);
		if (draw(seed, 3) == 0)
			executable = build(&model, draw(seed, 8000));

		/* Its first crash is as good as anyone's, and may displace others. */
		bool is_repeat = model.plan.crash_count > quiet_count, is_pinned = model.plan.crash_count == pinned;
		uint64_t core_bytes = 100 + draw(seed, 5000);
		if (is_repeat && draw(seed, 4) == 0)
			eviction_plan_room(&model.plan, core_bytes, owner);
		needing(needing(add(&model, owner, draw(seed, 4), core_bytes), executable), library)->must_stay =
			is_pinned;
		if (is_repeat)
			limit_use(&model, max_use);
	}

	uint64_t protected_bytes = quiet_bytes;
	for (size_t i = 0; i < model.plan.crash_count; i++) {
		const struct stored_crash *crash = &model.crashes[i];
		bool must_stay = i < quiet_count || crash->must_stay || i + 1 == model.plan.crash_count;
		assert_true(crash->bytes[PART_RECORD] > 0 && (crash->bytes[PART_CORE] > 0 || !must_stay));
		assert_true(crash->bytes[PART_STACKS] > 0 || crash->bytes[PART_CORE] == 0);
		if (i >= quiet_count)
			protected_bytes +=
				1 + must_stay * (crash->bytes[PART_CORE] + STACKS_BYTES + crash->binaries[0]->bytes);
	}
	/* Beside a crash that exceeds the limit by itself, its owner's other names may keep what fits. */
	if (disguise == NO_DISGUISE)
		assert_true(used_bytes(&model) <= MAX(max_use, protected_bytes) + model.plan.crash_count);
	else
		assert_true(used_bytes(&model) <=
		            max_use + (protected_bytes - quiet_bytes) + UINT64_C(2) * (5100 + 8000));
	return model.plan.eviction_count;
}

TEST(no_crashes_rebuilds_or_names_of_one_service_cost_another_its_only_core)
{
	for (enum disguise disguise = NO_DISGUISE; disguise <= SERVICE_NAMES; disguise++) {
		uint64_t seed = 1, evictions = 0;
		for (int round = 0; round < 300; round++)
			evictions += run_crash_loop(disguise, &seed);
		assert_true(evictions > 1000);
	}
}

RUN(cmocka_unit_test(the_heaviest_service_gives_its_repeats_first),
    cmocka_unit_test(what_awaits_upload_goes_last_but_goes), cmocka_unit_test(nothing_is_evicted_in_vain),
    cmocka_unit_test(headroom_takes_older_cores_and_no_newest_one),
    cmocka_unit_test(a_user_with_many_services_pays_before_one_with_one),
    cmocka_unit_test(a_binary_goes_with_the_last_crash_that_needs_it),
    cmocka_unit_test(records_go_by_count_from_the_service_with_most),
    cmocka_unit_test(of_the_crashes_that_await_a_hook_only_repeats_go),
    cmocka_unit_test(no_crashes_rebuilds_or_names_of_one_service_cost_another_its_only_core))
