#include <sys/mman.h>

#include "store/write_mode.h"
#include "unit.h"

struct machine {
	struct write_mode mode;
	uint64_t now_usec;
};

static void machine_open(struct machine *machine, unsigned total_mib)
{
	machine->now_usec = 0;
	write_mode_open(&machine->mode, -1, total_mib * MIB, 0);
	machine->mode.direct_fd = memfd_create("disk", MFD_CLOEXEC);
}

static void machine_close(struct machine *machine)
{
	write_mode_close(&machine->mode);
}

/* Writes MiB after MiB, each of which takes so long in either mode. Gives how many went past the cache. */
static unsigned write_mib(struct machine *machine, unsigned count, uint64_t cache_usec, uint64_t disk_usec)
{
	unsigned direct = 0;
	for (unsigned i = 0; i < count; i++) {
		bool is_direct = write_mode_is_direct(&machine->mode);
		machine->now_usec += is_direct ? disk_usec : cache_usec;
		write_mode_note(&machine->mode, MIB, machine->now_usec);
		direct += is_direct;
	}
	return direct;
}

TEST(a_slow_cache_is_left_for_the_disk_until_a_direct_write_fails)
{
	AUTO(machine_close) struct machine machine;
	machine_open(&machine, 4000);
	assert_in_range(write_mib(&machine, 2000, 2000, 500), 1980, 1999);
	machine.mode.direct_has_failed = true;
	assert_int_equal(write_mib(&machine, 2000, 2000, 500), 0);
}

TEST(without_room_for_a_cache_even_a_slow_disk_is_written_directly)
{
	AUTO(machine_close) struct machine machine;
	machine_open(&machine, 2000);
	write_mode_avoid_cache(&machine.mode);
	assert_int_equal(write_mib(&machine, 2000, 500, 5 * MSEC), 2000);
}

TEST(a_disk_that_stalls_is_tried_once)
{
	AUTO(machine_close) struct machine machine;
	machine_open(&machine, 2000);
	assert_int_equal(write_mib(&machine, 2000, 500, 100 * MSEC), 1);
}

TEST(the_wait_for_the_last_direct_writes_is_not_held_against_the_cache)
{
	AUTO(machine_close) struct machine machine;
	machine_open(&machine, 2000);
	write_mib(&machine, 13, 2000, 0);
	assert_int_equal(write_mib(&machine, 9, 2000, 3000), 9);
	assert_int_equal(write_mib(&machine, 1, 100 * MSEC, 3000), 0);
	assert_int_equal(write_mib(&machine, 1000, 2000, 3000), 0);
}

TEST(a_disk_that_slows_down_is_left_again)
{
	AUTO(machine_close) struct machine machine;
	machine_open(&machine, 4000);
	assert_true(write_mib(&machine, 200, 1000, 500) > 150);
	assert_in_range(write_mib(&machine, 3800, 1000, 10 * MSEC), 1, 20);
}

TEST(the_disk_is_tried_soon_after_a_fast_cache_slows_down)
{
	AUTO(machine_close) struct machine machine;
	machine_open(&machine, 1500);
	assert_int_equal(write_mib(&machine, 1000, 250, 300), 0);
	assert_in_range(write_mib(&machine, 500, 1500, 300), 400, 499);
}

TEST(the_disk_is_not_tried_when_too_little_is_left_to_make_up_for_a_stall)
{
	AUTO(machine_close) struct machine machine;
	machine_open(&machine, 512);
	assert_int_equal(write_mib(&machine, 400, 250, 300), 0);
	assert_int_equal(write_mib(&machine, 112, 1000, 300), 0);
}

RUN(cmocka_unit_test(a_slow_cache_is_left_for_the_disk_until_a_direct_write_fails),
    cmocka_unit_test(without_room_for_a_cache_even_a_slow_disk_is_written_directly),
    cmocka_unit_test(a_disk_that_stalls_is_tried_once),
    cmocka_unit_test(the_wait_for_the_last_direct_writes_is_not_held_against_the_cache),
    cmocka_unit_test(a_disk_that_slows_down_is_left_again),
    cmocka_unit_test(the_disk_is_tried_soon_after_a_fast_cache_slows_down),
    cmocka_unit_test(the_disk_is_not_tried_when_too_little_is_left_to_make_up_for_a_stall))
