#include "base/child.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/range.h"
#include "base/times.h"
#include "unit.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>

TEST(sizes_are_read_in_powers_of_1024)
{
	static const char *const forms[] = { "3G", "3g", "3 GiB", "3.0GB", "3072M", "+3Gi" };
	uint64_t bytes;
	FOREACH(form, forms) {
		assert_int_equal(size_parse(*form, &bytes), 0);
		assert_int_equal(bytes, 3 * GIB);
	}
	assert_int_equal(size_parse("0", &bytes), 0);
	assert_int_equal(size_parse("3", &bytes), QUANTITY_NO_UNIT);
	assert_int_equal(size_parse("-3G", &bytes), QUANTITY_NEGATIVE);
	assert_int_equal(size_parse("16E", &bytes), QUANTITY_TOO_LARGE);
	assert_int_equal(size_parse("1G 5M", &bytes), QUANTITY_NOT_UNDERSTOOD);
	assert_string_equal(size_label(3 * GIB / 2).text, "1.5G");
}

TEST(durations_add_up)
{
	uint64_t usec;
	assert_int_equal(duration_parse("1h 30min", &usec), 0);
	assert_int_equal(usec, 90 * MINUTE);
	assert_int_equal(duration_parse("1h30", &usec), QUANTITY_NO_UNIT);
	assert_string_equal(duration_label(30 * DAY).text, "30d");
}

TEST(times_are_read_as_journalctl_does)
{
	static const struct {
		const char *text;
		int64_t from_now;
	} cases[] = {
		{ "2026-12-25 06:43:35", 0 },
		{ "2026-12-25T05:43:35Z", 0 },
		{ "06:43", -35 },
		{ "@1798177415", 0 },
		{ "today", -24215 },
		{ "yesterday", -110615 },
		{ "2 days ago", -172800 },
		{ "+1min", 60 },
	};
	uint64_t now = 1798177415 * SEC, usec;

	setenv("TZ", "CET-1", 1);
	tzset();
	FOREACH(each, cases) {
		assert_int_equal(time_parse(each->text, now, &usec), 0);
		assert_int_equal(usec, now + each->from_now * SEC);
	}
	assert_int_equal(time_parse("2026-02-30", now, &usec), -EINVAL);
}

TEST(any_bytes_survive_escaping)
{
	uint64_t seed = 1;
	for (int round = 0; round < 20000; round++) {
		static const char alphabet[] = "\\x4f\xc3\xa9\xff\xed\xa0\x80\x1b\n";
		char text[9] = "";
		for (size_t i = 0; i < sizeof(text) - 1; i++)
			text[i] = alphabet[draw(&seed, sizeof(alphabet) - 1)];
		AUTO_JSON json_t *object = json_object();
		object_set_text(object, "key", text);
		AUTO_JSON json_t *checked = json_string(object_text(object, "key")); /* NULL unless it is UTF-8 */
		assert_non_null(checked);
		assert_text_is(text_unescape(object_text(object, "key")), text);
	}
	assert_text_is(text_printable("\xc3\xa9\x1b\xc2\x9b\n"), "\xc3\xa9\\x1b\\xc2\\x9b\\x0a");
}

TEST(a_missing_field_is_missing_even_without_a_final_newline)
{
	assert_int_equal(text_field_number("A:\t1\nB:\t2", "B:"), 2);
	assert_int_equal(text_field_number("A:\t1", "B:"), UNKNOWN);
	assert_int_equal(text_field_number(NULL, "B:"), UNKNOWN);
}

TEST(overlapping_ranges_are_joined)
{
	static const struct range given[] = { { 30, 40 }, { 0, 10 }, { 5, 20 }, { 20, 25 }, { 7, 7 } };
	AUTO(ranges_free) struct ranges ranges = { 0 };
	FOREACH(range, given)
		ranges_add(&ranges, *range);
	ranges_normalize(&ranges);
	assert_int_equal(ranges.count, 3);
	assert_int_equal(ranges_bytes(&ranges), 35);
	assert_int_equal(range_search(ranges.items, ranges.count, sizeof(struct range), 27), 2);
}

TEST(zero_blocks_become_holes)
{
	static char data[5 * BLOCK_BYTES] = { [BLOCK_BYTES] = 1, [4 * BLOCK_BYTES + 9] = 1 };
	AUTO_CLOSE int fd = child_buffer("");
	assert_int_equal(pwrite_sparse(fd, data, sizeof(data), 0), 2 * BLOCK_BYTES);
}

TEST(a_child_is_ended_at_its_deadline)
{
	AUTO_FREE char *tail = NULL;
	assert_int_equal(
		child_run_logged((struct child_options){ (char *[]){ "yes", NULL }, { -1 } }, 200 * MSEC, &tail),
		-ETIMEDOUT);
	assert_true(strlen(tail) <= KIB);
	assert_int_equal(child_run(&(struct child_options){ (char *[]){ "/absent", NULL }, { -1, -1, -1 } }, SEC),
	                 -ENOENT);
}

TEST(a_child_that_limits_its_cpu_is_ended_only_for_sleeping)
{
	struct child_options spinning = {
		(char *[]){ "sh", "-c", "trap 'exit 0' XCPU; ulimit -St 2; while :; do :; done", NULL }, { -1, -1, -1 }
	};
	struct child_options sleeping = { (char *[]){ "sleep", "600", NULL }, { -1, -1, -1 } };
	assert_int_equal(child_run_with_sleep_limit(&sleeping, 100 * MSEC), -ETIMEDOUT);
	assert_int_equal(child_run_with_sleep_limit(&spinning, SEC), 0);
}

RUN(cmocka_unit_test(sizes_are_read_in_powers_of_1024), cmocka_unit_test(durations_add_up),
    cmocka_unit_test(times_are_read_as_journalctl_does), cmocka_unit_test(any_bytes_survive_escaping),
    cmocka_unit_test(a_missing_field_is_missing_even_without_a_final_newline),
    cmocka_unit_test(overlapping_ranges_are_joined), cmocka_unit_test(zero_blocks_become_holes),
    cmocka_unit_test(a_child_is_ended_at_its_deadline),
    cmocka_unit_test(a_child_that_limits_its_cpu_is_ended_only_for_sleeping))
