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

TEST(users_take_turns_and_so_do_their_services)
{
	/* A name is the user, the service and a number. The trace step has three places. */
	static const char *const names[] = { "1a1", "1a2", "1a3", "1b1", "1c1", "2a1", "2a2" };
	AUTO(scratch_close) struct scratch scratch;
	scratch_open(&scratch, "");
	FOREACH(name, names) {
		AUTO_RECORD struct record *record = scratch_record(&scratch, *name, OUTCOME_CAPTURING);
		record->uid = (*name)[0] - '0';
		record->identity.service = must(strndup(*name + 1, 1));
		record->received_usec = DAY + (name - names);
		assert_int_equal(record_save(&scratch.store, record, SAVE_QUICKLY), 0);
	}

	AUTO(scheduler_free) struct scheduler scheduler = { .config = &scratch.config, .store = &scratch.store };
	scheduler_reset(&scheduler);
	scheduler_dispatch(&scheduler);
	assert_int_equal(scheduler.worker_count, 3);
	assert_contains(scheduler.workers[0].id, "1a1");
	assert_contains(scheduler.workers[1].id, "2a1");
	assert_contains(scheduler.workers[2].id, "1b1");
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
	uint64_t next_usec = scheduler_dispatch(&scheduler);
	assert_true(next_usec >= clock_realtime() + HOUR / 2);
	assert_true(next_usec <= clock_realtime() + HOUR);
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
		struct job job = {
			.step = &step_trace, .store = &scratch.store, .config = &scratch.config, .record = record
		};
		assert_int_equal(step_begin(&job), attempt < STEP_MAX_ATTEMPTS ? 0 : -ECANCELED);
	}
	AUTO_RECORD struct record *record = load(&scratch);
	assert_int_equal(record->steps.trace.state, TASK_FAILED);
}

RUN(cmocka_unit_test(a_slow_hook_holds_up_no_other), cmocka_unit_test(users_take_turns_and_so_do_their_services),
    cmocka_unit_test(a_hook_that_fails_waits_for_its_delay),
    cmocka_unit_test(a_step_that_is_interrupted_each_time_is_given_up))
