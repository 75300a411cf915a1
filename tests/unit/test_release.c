/* Taking a process's memory. The process here is the test's own. */
#include "base/io.h"
#include "handler/release/early.h"
#include "handler/release/exit_pages.h"
#include "handler/release/lingering.h"
#include "unit.h"

#include <fcntl.h>
#include <sys/mman.h>

static void open_own_process(struct process *process)
{
	AUTO_CLOSE int proc_fd = open("/proc", O_PATH);
	assert_int_equal(process_open(process, proc_fd, getpid(), getpid()), 0);
	assert_int_equal(process_open_memory(process), 0);
}

/* A mapping of its own, in which every other page is touched. */
static struct range map_striped(uint64_t pages)
{
	uint64_t page = page_bytes();
	char *memory = (char *)mmap(NULL, (pages + 2) * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + page;
	assert_int_equal(mprotect(memory, pages * page, PROT_READ | PROT_WRITE), 0);
	madvise(memory, pages * page, MADV_NOHUGEPAGE);
	for (uint64_t i = 0; i < pages; i += 2)
		memset(memory + i * page, 1, page);
	return (struct range){ .start = (uintptr_t)memory, .end = (uintptr_t)memory + pages * page };
}

TEST(a_copy_has_each_touched_page_once_as_it_was)
{
	struct range memory = map_striped(3000);
	AUTO(process_close) struct process process = PROCESS_NONE;
	open_own_process(&process);
	const struct mapping *mapping = maps_find_exactly(&process.maps, memory);
	struct early early = { .process = &process, .permit = &PERMIT_NONE, .way = EARLY_COPIED };
	assert_int_equal(saved_add_mapping(&early.saved, &process, mapping, memory), 0);
	assert_int_equal(saved_fill(&early.saved, &process, NULL), 0);
	memset((void *)(uintptr_t)memory.start, 2, range_bytes(memory));

	AUTO_FREE struct page_walk *walk = must(malloc(sizeof(*walk)));
	AUTO_FREE uint8_t *buffer = must(malloc(page_bytes()));
	uint64_t count = 0;
	page_walk_start(walk, &process, mapping, memory);
	for (struct page_run run; early_next_run(&early, walk, &run) > 0; count++) {
		assert_int_equal(run.memory.start, memory.start + 2 * count * page_bytes());
		assert_int_equal(range_bytes(run.memory), page_bytes());
		assert_int_equal(early_read(&early, run, buffer), 0);
		assert_int_equal(buffer[page_bytes() - 1], 1);
	}
	assert_int_equal(count, 1500);
	saved_free(&early.saved);
}

TEST(after_a_release_saved_pages_lie_over_the_rest_and_a_lost_page_costs_only_itself)
{
	uint64_t page = page_bytes();
	struct range memory = map_striped(4);
	char *bytes = (char *)(uintptr_t)memory.start;
	AUTO(process_close) struct process process = PROCESS_NONE;
	open_own_process(&process);
	struct early early = { .process = &process, .permit = &PERMIT_NONE, .way = EARLY_RELEASED };
	saved_add_run(&early.saved,
	              (struct page_run){ .memory = { memory.start + 2 * page, memory.start + 3 * page } });
	assert_int_equal(saved_fill(&early.saved, &process, NULL), 0);
	AUTO_FREE uint8_t *buffer = must(malloc(4 * page));
	memset(bytes, 2, 4 * page);
	assert_int_equal(munmap(bytes + page, page), 0);

	assert_int_equal(early_read(&early, (struct page_run){ .memory = memory, .kind = PAGES_RESIDENT }, buffer), 0);
	assert_int_equal(buffer[0], 2);
	assert_memory_equal(buffer + page, MISSING_MARK, strlen(MISSING_MARK));
	assert_int_equal(buffer[2 * page], 1);
	assert_int_equal(buffer[3 * page], 2);
	assert_int_equal(early.marked_bytes, page);
	saved_free(&early.saved);
}

TEST(a_page_that_the_crashed_thread_points_at_is_saved_before_the_exit)
{
	struct range memory = map_striped(4);
	AUTO(process_close) struct process process = PROCESS_NONE;
	open_own_process(&process);
	struct core_facts core = { .summary.registers = { memory.start + 8, memory.start + page_bytes() } };
	AUTO(saved_free) struct saved saved = { 0 };
	assert_true(exit_pages_add(&saved, &process, &core));
	assert_int_equal(saved_fill(&saved, &process, NULL), 0);
	assert_int_equal(range_bytes(saved_find(&saved, memory, &(const uint8_t *){ NULL })), page_bytes());
}

TEST(many_runs_are_read_at_once_and_a_missing_one_is_an_error)
{
	enum {
		RUNS = 2500,
		MISSING = 1500
	};
	uint64_t page = page_bytes();
	char *memory = mmap(NULL, RUNS * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	static struct page_run runs[RUNS];
	static uint64_t found[RUNS];
	for (uint64_t i = 0; i < RUNS; i++) {
		memcpy(memory + i * page, &i, sizeof(i));
		uint64_t address = (uintptr_t)memory + i * page;
		runs[i] = (struct page_run){ .memory = { address, address + sizeof(i) }, .kind = PAGES_RESIDENT };
	}
	runs[7].kind = PAGES_ON_DEMAND;

	AUTO_CLOSE int proc_fd = open("/proc", O_PATH);
	AUTO(process_close) struct process process = PROCESS_NONE;
	assert_int_equal(process_open(&process, proc_fd, getpid(), getpid()), 0);
	assert_int_equal(process_open_memory(&process), 0);
	assert_int_equal(memory_read_runs(&process, runs, RUNS, found), 0);
	for (uint64_t i = 0; i < RUNS; i++)
		assert_int_equal(found[i], i);

	assert_int_equal(munmap(memory + MISSING * page, page), 0);
	assert_int_equal(memory_read_runs(&process, runs, RUNS, found), -EIO);
}

RUN(cmocka_unit_test(a_copy_has_each_touched_page_once_as_it_was),
    cmocka_unit_test(after_a_release_saved_pages_lie_over_the_rest_and_a_lost_page_costs_only_itself),
    cmocka_unit_test(a_page_that_the_crashed_thread_points_at_is_saved_before_the_exit),
    cmocka_unit_test(many_runs_are_read_at_once_and_a_missing_one_is_an_error))
