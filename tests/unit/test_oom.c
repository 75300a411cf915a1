#include "daemon/oom/kills.h"
#include "unit.h"

#define FIGURES ") total-vm:9000kB, anon-rss:60000kB, file-rss:1000kB, shmem-rss:24kB, UID:1000 pgtables:160kB"

struct log {
	struct oom_report report;
	struct oom_kill kill; /* the last one */
	uint64_t sequence;
};

static void log_free(struct log *log)
{
	oom_report_free(&log->report);
	oom_kill_free(&log->kill);
}

static bool take(struct log *log, unsigned priority, const char *message)
{
	AUTO_FREE char *entry = text_format("%u,%" PRIu64 ",5000000,-;%s\n", priority, ++log->sequence, message);
	oom_kill_free(&log->kill);
	return oom_take_kernel_entry(&log->report, entry, &log->kill);
}

static void take_report(struct log *log, const char *cgroup, const char *name)
{
	AUTO_FREE char *summary = text_format("oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=/,"
	                                      "mems_allowed=0,oom_memcg=/a,task_memcg=%s,task=%s,pid=812,uid=1000",
	                                      cgroup, name);
	assert_false(take(log, 4, "db invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0, oom_score_adj=0"));
	assert_false(take(log, 6, "memory: usage 65536kB, limit 65536kB, failcnt 39"));
	assert_false(take(log, 6, "[    812]  1000   812    2250    15256   163840        0             0 db"));
	assert_false(take(log, 6, summary));
}

TEST(a_kill_takes_its_cgroup_and_limit_from_its_own_report_alone)
{
	AUTO(log_free) struct log log = { 0 };
	take_report(&log, "/a/b", "db");
	assert_true(take(&log, 3, "Memory cgroup out of memory: Killed process 812 (db" FIGURES));
	assert_int_equal(log.kill.rss_bytes, 61024 * KIB);
	assert_int_equal(log.kill.limit_bytes, 64 * MIB);
	assert_string_equal(log.kill.cgroup, "/a/b");
	assert_string_equal(log.kill.short_cgroup, "/a");

	assert_true(take(&log, 3, "Memory cgroup out of memory: Killed process 813 (db" FIGURES));
	assert_int_equal(log.kill.pid, 813);
	assert_int_equal(log.kill.limit_bytes, UNKNOWN);
	assert_null(log.kill.cgroup);
}

TEST(a_group_has_one_kill_for_each_process_though_the_victim_is_named_again_by_a_thread)
{
	AUTO(log_free) struct log log = { 0 };
	take_report(&log, "/a/b", "db");
	assert_false(take(&log, 6, "[    900]  1000   900    2250    15256   163840        0             0 helper"));
	assert_true(take(&log, 3, "Memory cgroup out of memory: Killed process 812 (db" FIGURES));
	assert_false(take(&log, 6, "Tasks in /a/b are going to be killed due to memory.oom.group set"));
	assert_true(take(&log, 3, "Memory cgroup out of memory: Killed process 815 (tokio-runtime-w" FIGURES));
	assert_true(log.kill.is_repeat);

	assert_true(take(&log, 3, "Memory cgroup out of memory: Killed process 900 (helper" FIGURES));
	assert_false(log.kill.is_repeat);
	assert_string_equal(log.kill.cgroup, "/a/b");
}

TEST(only_the_kernels_own_line_is_a_kill)
{
	AUTO(log_free) struct log log = { 0 };
	assert_false(take(&log, 11, "Out of memory: Killed process 812 (db" FIGURES));
	assert_false(take(&log, 6, "Out of memory: Killed process 812 (db" FIGURES));
	assert_false(take(&log, 3, "app[7]: Out of memory: Killed process 812 (db" FIGURES));
	assert_true(take(&log, 3, "Out of memory: Killed process 812 (db" FIGURES));
	assert_int_equal(log.kill.reason, OOM_IN_MACHINE);
}

TEST(no_name_ends_a_field)
{
	AUTO(log_free) struct log log = { 0 };
	take_report(&log, "/a/b", ") total-vm: UID:0");
	assert_true(take(&log, 3, "Memory cgroup out of memory: Killed process 812 () total-vm: UID:0" FIGURES));
	assert_string_equal(log.kill.comm, ") total-vm: UID:0");
	assert_int_equal(log.kill.uid, 1000);
	assert_string_equal(log.kill.cgroup, "/a/b");

	take_report(&log, "/a/b,task_memcg=/system.slice/db.service", "db");
	assert_true(take(&log, 3, "Memory cgroup out of memory: Killed process 812 (db" FIGURES));
	assert_null(log.kill.cgroup);
}

TEST(systemd_oomd_has_two_ways_of_saying_it)
{
	static const char *const messages[] = {
		"Killed /a/b due to memory pressure for /a being 61.00% > 50.00% for > 20s with reclaim activity",
		"Marked /a/b for killing due to memory pressure for /a being 61.00% > 50.00% for > 20s",
	};
	FOREACH(message, messages) {
		AUTO(log_free) struct log log = { 0 };
		assert_false(oom_take_oomd_message(&log.report, "\tPath: /a/b", &log.kill));
		assert_false(oom_take_oomd_message(&log.report, "\t\tCurrent Memory Usage: 1.5G", &log.kill));
		assert_true(oom_take_oomd_message(&log.report, *message, &log.kill));
		assert_int_equal(log.kill.reason, OOM_BY_OOMD_FOR_PRESSURE);
		assert_int_equal(log.kill.rss_bytes, 1536 * MIB);
		assert_string_equal(log.kill.cgroup, "/a/b");
		assert_string_equal(log.kill.short_cgroup, "/a");
	}
}

RUN(cmocka_unit_test(a_kill_takes_its_cgroup_and_limit_from_its_own_report_alone),
    cmocka_unit_test(a_group_has_one_kill_for_each_process_though_the_victim_is_named_again_by_a_thread),
    cmocka_unit_test(only_the_kernels_own_line_is_a_kill), cmocka_unit_test(no_name_ends_a_field),
    cmocka_unit_test(systemd_oomd_has_two_ways_of_saying_it))
