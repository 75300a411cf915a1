#include "crash/rules.h"
#include "unit.h"

static void parse(struct config *config, const char *text)
{
	config_init(config);
	config_parse(config, "conf", text, strlen(text));
}

TEST(a_bad_line_leaves_the_earlier_value)
{
	AUTO(config_free) struct config config;
	parse(&config, "Burst=7\nBurst=many\nKeep=stacks\nKeep=");
	assert_int_equal(config.settings.burst, 7);
	assert_int_equal(config.settings.keep, KEEP_FULL);
	assert_int_equal(config.problem_count, 1);
	assert_string_equal(config.problems[0],
	                    "conf:2: Burst=many is not understood; write a whole number, or infinity.");
}

TEST(a_rule_lays_its_keys_over_the_main_ones_wherever_they_stand)
{
	AUTO(config_free) struct config config;
	parse(&config, "[Rule "
	               "db]\nMatchUnit=postgres*\nMatchUnit=redis\nMatchSignal=segv\nBurst=1\n[Corecatch]\nBurst="
	               "9\nCompress=off");
	AUTO_RECORD struct record *record = record_new(0);
	record->cgroup.unit = text_copy("redis.service");
	record->signal = 11;
	assert_int_equal(rule_settings(&config, record).burst, 1);
	assert_false(rule_settings(&config, record).compress);
	record->signal = 6;
	assert_int_equal(rule_settings(&config, record).burst, 9);
}

TEST(a_rule_with_a_bad_match_matches_nothing)
{
	static const char *const lines[] = { "MatchCom=x", "MatchSignal=SEGFAULT", "MatchExe=", "MatchExe /x" };
	FOREACH(line, lines) {
		AUTO(config_free) struct config config;
		AUTO_FREE char *text = text_format("[Rule r]\n%s\nKeep=record", *line);
		parse(&config, text);
		AUTO_RECORD struct record *record = record_new(0);
		assert_null(rule_find(&config, record));
	}
}

TEST(commands_are_split_without_a_shell)
{
	AUTO_FREE char **words = must(command_split(" a 'b \\' \"c\\\"\"d '' $e\\ f"));
	static const char *const expected[] = { "a", "b \\", "c\"d", "", "$e f" };
	for (size_t i = 0; i < COUNT(expected); i++)
		assert_string_equal(words[i], expected[i]);
	assert_null(words[COUNT(expected)]);
	assert_null(command_split("a 'b"));
}

TEST(the_automatic_floor_is_the_smaller_of_10g_and_a_tenth)
{
	AUTO(config_free) struct config config;
	parse(&config, "");
	assert_int_equal(disk_size_bytes(config.settings.keep_free, 50 * GIB), 5 * GIB);
	assert_int_equal(disk_size_bytes(config.settings.keep_free, 500 * GIB), 10 * GIB);
}

RUN(cmocka_unit_test(a_bad_line_leaves_the_earlier_value),
    cmocka_unit_test(a_rule_lays_its_keys_over_the_main_ones_wherever_they_stand),
    cmocka_unit_test(a_rule_with_a_bad_match_matches_nothing), cmocka_unit_test(commands_are_split_without_a_shell),
    cmocka_unit_test(the_automatic_floor_is_the_smaller_of_10g_and_a_tenth))
