#include <sys/wait.h>

#include "base/clock.h"
#include "daemon/scheduler.h"
#include "scratch.h"
#include "store/catalog.h"

static void add_crash(const struct scratch *scratch, const char *comm)
{
	AUTO_RECORD struct record *record = scratch_record(scratch, comm, OUTCOME_SKIPPED);
	record->steps.announce.state = TASK_DONE;
	record_add_hook(record, "slow");
	record_add_hook(record, "quick");
	assert_int_equal(record_save(&scratch->store, record, SAVE_QUICKLY), 0);
}

static void reap_one(struct scheduler *scheduler)
{
	assert_int_equal(waitid(P_ALL, 0, &(siginfo_t){ 0 }, WEXITED | WNOWAIT), 0);
	scheduler_reap(scheduler);
}

static struct record *load(const struct scratch *scratch)
{
	struct record *record = NULL;
	assert_int_equal(record_load(&scratch->store, "19700102T000000Z-app-4711", RECORD_WHOLE, &record), 0);
	return record;
}

static void count_done_hooks(struct record *record, void *count)
{
	FOREACH_N(hook, record->hooks.items, record->hooks.count)
		*(size_t *)count += hook->state == TASK_DONE;
}

TEST(a_slow_hook_holds_up_no_other)
{
	AUTO(scratch_close) struct scratch scratch;
	scratch_open(&scratch, "[Hook slow]\nCommand=sleep 600\n[Hook quick]\nCommand=true");
	for (int i = 0; i < 20; i++)
		add_crash(&scratch, "app");

	AUTO(scheduler_free) struct scheduler scheduler = { .config = &scratch.config, .store = &scratch.store };
	scheduler_reset(&scheduler);
	for (scheduler_dispatch(&scheduler); scheduler_running(&scheduler, &step_hook, "quick") > 0;
	     scheduler_dispatch(&scheduler))
		reap_one(&scheduler);

	size_t done_count = 0;
	struct catalog_visit visit = { .part = RECORD_WHOLE, .callback = count_done_hooks, .context = &done_count };
	assert_true(catalog_each(&scratch.store, &visit) >= 0);
	assert_int_equal(done_count, 20);
}

static bool accepts_all(struct queue_entry entry, const void *context)
{
	(void)entry, (void)context;
	return true;
}

TEST(users_take_turns_and_so_do_their_services)
{
	/* An ID is the user, the service and a number. */
	static const char *const ids[] = { "1a1", "1a2", "1a3", "1b1", "1c1", "2a1", "2a2" };
	AUTO(queue_free) struct queue queue;
	queue_init(&queue);
	FOREACH(id, ids) {
		AUTO_RECORD struct record *record = record_new(DAY);
		record->uid = (*id)[0] - '0';
		record->identity.service = must(strndup(*id + 1, 1));
		queue_set(&queue, *id, record, DUE_NOW);
	}

	AUTO_FREE char *order = text_copy("");
	for (size_t i = 0; i < COUNT(ids); i++) {
		AUTO_FREE char *id = text_copy(queue_next(&queue, DAY, accepts_all, NULL, &(uint64_t){ NEVER }).id);
		text_append(&order, "%s ", id);
		queue_take_turn(&queue, id, DAY);
		queue_set(&queue, id, NULL, NEVER);
	}
	assert_string_equal(order, "1a1 2a1 1b1 2a2 1c1 1a2 1a3 ");
}

TEST(a_hook_that_fails_waits_for_its_delay)
{
	AUTO(scratch_close) struct scratch scratch;
	scratch_open(&scratch, "[Hook quick]\nCommand=false\nRetryAfter=1h");
	add_crash(&scratch, "app");

	AUTO(scheduler_free) struct scheduler scheduler = { .config = &scratch.config, .store = &scratch.store };
	scheduler_reset(&scheduler);
	scheduler_dispatch(&scheduler);
	reap_one(&scheduler);
	scheduler_new_pass(&scheduler);
	assert_in_range(scheduler_dispatch(&scheduler), clock_realtime() + HOUR / 2, clock_realtime() + HOUR);
	assert_int_equal(scheduler.worker_count, 0);

	AUTO_RECORD struct record *record = load(&scratch);
	const struct task *hook = must(record_find_hook(record, "quick"));
	assert_int_equal(hook->attempts, 1);
	assert_contains(hook->error, "exited with status 1");
}

TEST(a_step_that_is_interrupted_each_time_is_given_up)
{
	AUTO(scratch_close) struct scratch scratch;
	scratch_open(&scratch, "");
	add_crash(&scratch, "app");
	for (int attempt = 0; attempt <= STEP_MAX_ATTEMPTS; attempt++) {
		AUTO_RECORD struct record *record = load(&scratch);
		struct job job = { .store = &scratch.store, .config = &scratch.config, .record = record };
		assert_int_equal(step_begin(&step_trace, &job), attempt < STEP_MAX_ATTEMPTS ? 0 : -ECANCELED);
	}
	AUTO_RECORD struct record *record = load(&scratch);
	assert_int_equal(record->steps.trace.state, TASK_FAILED);
}

RUN(cmocka_unit_test(a_slow_hook_holds_up_no_other), cmocka_unit_test(users_take_turns_and_so_do_their_services),
    cmocka_unit_test(a_hook_that_fails_waits_for_its_delay),
    cmocka_unit_test(a_step_that_is_interrupted_each_time_is_given_up))
