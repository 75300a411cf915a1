#include <sys/mman.h>

#include "capture/bypass.h"
#include "unit.h"

/* Sends MiB after MiB over roads that take so long for each, and gives how many went direct. */
static unsigned travel(struct roads *roads, unsigned pieces, uint64_t buffered_usec, uint64_t direct_usec)
{
	unsigned direct = 0;
	for (unsigned i = 0; i < pieces; i++) {
		enum road road = roads_choose(roads);
		roads_note(roads, road, MIB, road == ROAD_DIRECT ? direct_usec : buffered_usec);
		direct += road == ROAD_DIRECT;
	}
	return direct;
}

static void open_both(struct roads *roads, unsigned pieces, unsigned threads)
{
	roads_open(roads, -1, pieces * MIB, threads);
	roads->direct_fd = memfd_create("disk", MFD_CLOEXEC);
}

TEST(the_faster_road_is_taken_and_a_change_is_noticed)
{
	AUTO(roads_close) struct roads roads;
	open_both(&roads, 8000, 1);
	assert_in_range(travel(&roads, 2000, 2000, 500), 1950, 1999);
	assert_in_range(travel(&roads, 2000, 200, 500), 1, 500);
	assert_in_range(travel(&roads, 2000, 200, 500), 1, 50);

	roads_refuse_direct(&roads);
	assert_int_equal(travel(&roads, 2000, 2000, 500), 0);
}

TEST(a_disk_that_stalls_is_left_alone)
{
	AUTO(roads_close) struct roads roads;
	open_both(&roads, 2000, 1);
	assert_int_equal(travel(&roads, 2000, 500, 100 * MSEC), 1);
}

TEST(a_fast_cache_risks_no_stall_until_it_has_earned_one)
{
	AUTO(roads_close) struct roads roads;
	open_both(&roads, 24096, 1);
	assert_int_equal(travel(&roads, 4096, 250, 100), 0);
	assert_in_range(travel(&roads, 20000, 250, 100), 9000, 10000);
}

TEST(the_disk_is_tried_soon_after_the_cache_slows_down)
{
	AUTO(roads_close) struct roads roads;
	open_both(&roads, 1500, 1);
	assert_int_equal(travel(&roads, 1000, 250, 300), 0);
	assert_in_range(travel(&roads, 500, 1500, 300), 400, 499);
}

TEST(the_disk_is_not_tried_when_too_little_is_left_to_make_up_for_a_stall)
{
	AUTO(roads_close) struct roads roads;
	open_both(&roads, 512, 1);
	assert_int_equal(travel(&roads, 400, 250, 300), 0);
	assert_int_equal(travel(&roads, 112, 1000, 300), 0);
}

TEST(the_cache_is_judged_by_all_its_threads_together)
{
	for (unsigned threads = 1; threads <= 4; threads += 3) {
		AUTO(roads_close) struct roads roads;
		open_both(&roads, 1000, threads);
		assert_false(roads_cache_is_slow(&roads));
		assert_int_equal(travel(&roads, 100, 1000, 2000) > 0, threads == 1);
		assert_int_equal(roads_cache_is_slow(&roads), threads == 1);
	}
}

/* Writes that were never submitted stand for those that a disk has yet to finish. */
static bool leaves_time_while_the_disk_is_busy(struct bypass *bypass)
{
	bypass->under_way = BYPASS_BUFFERS;
	bool leaves_time = bypass_leaves_time(bypass);
	bypass->under_way = 0;
	return leaves_time;
}

/* Writes to memory end at once. */
static void run_dry(struct bypass *bypass)
{
	for (size_t i = 0; i < BYPASS_BUFFERS; i++)
		bypass_write(bypass, bypass->buffers + i * BYPASS_BUFFER_BYTES, BLOCK_BYTES, i * BLOCK_BYTES);
	assert_false(bypass_leaves_time(bypass));
	assert_int_equal(bypass->under_way, 0);
}

TEST(work_on_the_side_ends_when_it_keeps_leaving_the_disk_idle)
{
	AUTO(roads_close) struct roads roads;
	open_both(&roads, 0, 1);
	AUTO(bypass_close) struct bypass bypass = { &roads, roads.direct_fd };
	assert_true(bypass_prepare(&bypass));
	assert_false(bypass_leaves_time(&bypass));

	for (int i = 0; i < 200; i++) {
		assert_true(leaves_time_while_the_disk_is_busy(&bypass));
		if (i % 10 == 9)
			run_dry(&bypass);
	}

	unsigned tries = 0;
	for (; tries < 100 && leaves_time_while_the_disk_is_busy(&bypass); tries++)
		run_dry(&bypass);
	assert_in_range(tries, 2, 20);
}

RUN(cmocka_unit_test(the_faster_road_is_taken_and_a_change_is_noticed),
    cmocka_unit_test(a_disk_that_stalls_is_left_alone),
    cmocka_unit_test(a_fast_cache_risks_no_stall_until_it_has_earned_one),
    cmocka_unit_test(the_disk_is_tried_soon_after_the_cache_slows_down),
    cmocka_unit_test(the_disk_is_not_tried_when_too_little_is_left_to_make_up_for_a_stall),
    cmocka_unit_test(the_cache_is_judged_by_all_its_threads_together),
    cmocka_unit_test(work_on_the_side_ends_when_it_keeps_leaving_the_disk_idle))
