/* Where a core comes from. */
#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "handler/intake.h"
#include "unit.h"

#include <fcntl.h>

/* Gives the pipe's other end. */
static int open_pipe_with(struct intake *intake, const char *text)
{
	int ends[2];
	assert_int_equal(pipe(ends), 0);
	assert_int_equal(write_all(ends[1], text, strlen(text)), 0);
	intake_open(intake, ends[0], clock_monotonic());
	return ends[1];
}

static char *read_rest(struct intake *intake, uint64_t offset)
{
	char text[64] = "";
	for (ssize_t n; (n = intake_read(intake, text + strlen(text), 3, offset)) > 0;)
		offset += n;
	return text_copy(text);
}

TEST(a_silent_pipe_stops_at_its_time_limit_and_is_released)
{
	for (enum stop stop = STOP_MAX_HOLD; stop <= STOP_MAX_STALL; stop++) {
		AUTO(intake_close) struct intake intake;
		AUTO_CLOSE int sender_fd = open_pipe_with(&intake, "start");
		assert_true(intake_is_held(&intake));
		if (stop == STOP_MAX_HOLD)
			watchdog_set_limits(&intake.watchdog, 200 * MSEC, UNLIMITED);
		else
			watchdog_set_limits(&intake.watchdog, UNLIMITED, 200 * MSEC);

		assert_text_is(read_rest(&intake, 0), "start");
		assert_int_equal(intake_expiry(&intake), stop);
		assert_false(intake_is_held(&intake));
	}
}

TEST(the_start_can_be_read_again_and_the_stream_can_be_passed_over)
{
	AUTO(intake_close) struct intake intake;
	close(open_pipe_with(&intake, "0123456789abcdef"));
	assert_true(intake_read_start(&intake, 4, UNLIMITED));
	intake_leave_out(&intake, &(struct ranges){ .items = (struct range[]){ { 6, 8 }, { 12, 14 } }, .count = 2 });
	assert_text_is(read_rest(&intake, 7), "9abef");
	assert_false(intake.is_whole);

	char text[5] = "";
	assert_int_equal(intake_read(&intake, text, 4, 0), 4);
	assert_string_equal(text, "0123");
}

TEST(a_stream_that_ends_in_the_start_is_whole_and_its_zeros_take_no_memory)
{
	static const char zeros[8 * BLOCK_BYTES];
	AUTO(intake_close) struct intake intake;
	int sender_fd = open_pipe_with(&intake, "core");
	assert_int_equal(write_all(sender_fd, zeros, sizeof(zeros)), 0);
	close(sender_fd);

	assert_false(intake_read_start(&intake, MIB, UNLIMITED));
	assert_true(intake.is_whole);
	assert_int_equal(intake.start_bytes, 4 + sizeof(zeros));
	assert_true(intake_data_bytes(&intake) <= (uint64_t)getpagesize());
	intake_release(&intake);
	assert_int_equal(intake_read(&intake, (char[8]){ 0 }, 8, sizeof(zeros)), 4);
}

RUN(cmocka_unit_test(a_silent_pipe_stops_at_its_time_limit_and_is_released),
    cmocka_unit_test(the_start_can_be_read_again_and_the_stream_can_be_passed_over),
    cmocka_unit_test(a_stream_that_ends_in_the_start_is_whole_and_its_zeros_take_no_memory))
