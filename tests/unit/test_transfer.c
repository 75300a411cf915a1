#include <sys/mman.h>

#include "base/child.h"
#include "base/clock.h"
#include "handler/transfer/chunks.h"
#include "handler/transfer/pace.h"
#include "handler/transfer/stream.h"
#include "scratch.h"

TEST(chunks_hold_each_touched_page_once_and_in_the_order_of_the_file)
{
	/* Two mappings between guards, of which the higher comes first in the file. */
	uint64_t page = page_bytes(), pages = 3000, bytes = pages * page;
	char *memory = mmap(NULL, 2 * bytes + 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct segment segments[2];
	for (size_t i = 0; i < COUNT(segments); i++) {
		char *start = memory + page + i * (bytes + page);
		assert_int_equal(mprotect(start, bytes, PROT_READ | PROT_WRITE), 0);
		madvise(start, bytes, MADV_NOHUGEPAGE);
		for (uint64_t at = 0; at < bytes; at += page)
			if (i == 0 || at / page % 2 == 0)
				start[at] = 1;
		segments[i] = (struct segment){ .memory = { (uintptr_t)start, (uintptr_t)start + bytes },
			                        .offset = page + (1 - i) * bytes,
			                        .file_bytes = bytes };
	}
	struct core_facts core = { .segments = segments, .summary = { .segment_count = 2, .notes = { 64, 100 } } };

	AUTO_CLOSE int proc_fd = open("/proc", O_PATH);
	AUTO(process_close) struct process process = PROCESS_NONE;
	assert_int_equal(process_open(&process, proc_fd, getpid(), getpid()), 0);
	assert_int_equal(process_open_memory(&process), 0);

	AUTO_FREE struct chunk *chunk = must(malloc(sizeof(*chunk)));
	struct early released = { .permit = &PERMIT_NONE, .way = EARLY_RELEASED }, copied = { .way = EARLY_COPIED };
	FOREACH(segment, segments)
		assert_int_equal(
			taken_add(&copied.taken, &process, segment_mapping(segment, &process), segment->memory), 0);
	struct {
		const struct early *early;
		const enum early_part *part;
	} cases[] = { { NULL, NULL },
		      { &released, &(enum early_part){ PART_LARGE } },
		      { &released, &(enum early_part){ PART_SMALL } },
		      { &copied, NULL } };
	FOREACH(each, cases) {
		AUTO(chunks_close) struct chunks chunks;
		struct core_origin origin = { .core = &core, .process = &process, .early = each->early };
		chunks_open(&chunks, &origin, each->part);
		uint64_t position = core.summary.notes.end, total = 0;
		while (!chunks.done) {
			assert_int_equal(chunks_next(&chunks, 1200 * page, chunk), 0);
			assert_int_equal(chunk->start, position);
			assert_true(ranges_bytes(&(struct ranges){ chunk->in_file, chunk->count }) <= 1200 * page);
			for (size_t i = 0; i < chunk->count; i++) {
				const struct segment *segment =
					&segments[chunk->runs[i].memory.start >= segments[1].memory.start];
				assert_true(chunk->in_file[i].start >= position);
				assert_int_equal(chunk->in_file[i].start - segment->offset,
				                 chunk->runs[i].memory.start - segment->memory.start);
				position = chunk->in_file[i].end;
				total += range_bytes(chunk->runs[i].memory);
			}
		}
		assert_int_equal(total, each->part && *each->part == PART_LARGE ? 0 : bytes + bytes / 2);
	}
	taken_free(&copied.taken);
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

/* Writes 1,000 MiB, each of which takes what the function says. Gives how many were written when compression won. */
static unsigned race(uint64_t (*usec_of)(unsigned mib), struct pace_sample sample)
{
	struct pace pace = { .total_bytes = 1000 * MIB, .threads = 2 };
	uint64_t now_usec = 0;
	for (unsigned mib = 0; mib < 1000; mib++) {
		now_usec += usec_of(mib);
		if (pace_note(&pace, MIB, now_usec) && pace_judge(&pace, sample, now_usec))
			return mib;
	}
	return 1000;
}

static uint64_t slow_disk(unsigned mib)
{
	(void)mib;
	return 5 * MSEC;
}

static uint64_t disk_that_slows_late(unsigned mib)
{
	return mib < 800 ? 500 : 5 * MSEC;
}

static uint64_t disk_that_stalls(unsigned mib)
{
	return mib % 300 == 50 ? SEC : 500;
}

TEST(compression_takes_over_only_where_it_ends_sooner)
{
	struct pace_sample text = { .plain_bytes = MIB, .compressed_bytes = MIB / 3, .cpu_usec = 3 * MSEC };
	struct pace_sample noise = { .plain_bytes = MIB, .compressed_bytes = MIB, .cpu_usec = 500 };
	struct pace_sample slow_cpu = { .plain_bytes = MIB, .compressed_bytes = MIB / 3, .cpu_usec = 12 * MSEC };
	assert_in_range(race(slow_disk, text), 30, 40);
	assert_int_equal(race(slow_disk, noise), 1000);
	assert_int_equal(race(slow_disk, slow_cpu), 1000);
	assert_int_equal(race(disk_that_slows_late, text), 1000);
	assert_int_equal(race(disk_that_stalls, text), 1000);
}

struct fussy_sink {
	uint64_t accepted_bytes, limit_bytes;
	int answer; /* once, at the limit */
};

static int write_fussily(void *context, const void *data, size_t length, uint64_t offset)
{
	struct fussy_sink *sink = context;
	(void)data;
	assert_int_equal(offset, sink->accepted_bytes);
	if (offset + length > sink->limit_bytes && sink->answer != 0)
		return TAKE(sink->answer, 0);
	sink->accepted_bytes += length;
	return 0;
}

TEST(a_copy_stops_at_the_first_write_that_fails_or_is_refused)
{
	static const struct {
		int answer, error;
		enum stop stop;
	} cases[] = {
		{ 0, 0, STOP_AT_END },
		{ WRITE_AT_FLOOR, 0, STOP_AT_FLOOR },
		{ WRITE_AT_MAX_SIZE, 0, STOP_AT_MAX_SIZE },
		{ -EAGAIN, -EAGAIN, STOP_WRITE_FAILED },
		{ -ENOSPC, -ENOSPC, STOP_WRITE_FAILED },
		{ -ETIMEDOUT, -ETIMEDOUT, STOP_WRITE_FAILED },
	};
	static char data[MIB];
	memset(data, 1, sizeof(data));

	FOREACH(each, cases) {
		AUTO_CLOSE int fd = child_buffer("");
		assert_int_equal(pwrite_all(fd, data, sizeof(data), 0), 0);
		AUTO(intake_close) struct intake intake;
		intake_open(&intake, fd, clock_monotonic());

		struct fussy_sink sink = { .limit_bytes = MIB / 2, .answer = each->answer };
		struct transfer_result result = stream_copy(&intake, 0, (struct sink){ write_fussily, &sink }, NULL);
		assert_int_equal(result.stop, each->stop);
		assert_int_equal(result.error, each->error);
		assert_int_equal(result.good_bytes, each->answer ? MIB / 2 : MIB);
	}
}

TEST(a_silent_pipe_stops_at_its_time_limit_and_is_released)
{
	static const struct settings limits[] = {
		{ .max_hold_usec = 200 * MSEC, .max_stall_usec = UNLIMITED },
		{ .max_hold_usec = UNLIMITED, .max_stall_usec = 200 * MSEC },
	};

	FOREACH(limit, limits) {
		int ends[2];
		assert_int_equal(pipe(ends), 0);
		AUTO_CLOSE int read_fd = ends[0], write_fd = ends[1];
		assert_int_equal(write_all(write_fd, "start", 5), 0);
		AUTO(intake_close) struct intake intake;
		intake_open(&intake, read_fd, clock_monotonic());
		assert_true(intake_is_held(&intake) && intake_read_start(&intake, 5, UNLIMITED));
		intake_set_limits(&intake, limit);

		struct fussy_sink sink = { 0 };
		struct transfer_result result = stream_copy(&intake, 0, (struct sink){ write_fussily, &sink }, NULL);
		assert_int_equal(result.stop, limit == limits ? STOP_MAX_HOLD : STOP_MAX_STALL);
		assert_int_equal(result.good_bytes, 5);
		assert_false(intake_is_held(&intake));
	}
}

TEST(a_copy_goes_on_with_the_bytes_that_a_refused_splice_has_taken)
{
	AUTO(scratch_close) struct scratch scratch;
	scratch_open(&scratch, "");
	AUTO(writer_close) struct writer file = WRITER_NONE;
	struct writer_options options = {
		.reader = NO_READER, .chunk_bytes = MIB, .max_bytes = UNLIMITED, .size_bytes = 10
	};
	assert_int_equal(writer_open(&file, &scratch.store, scratch.store.crashes_fd, "core", options), 0);

	int ends[2];
	assert_int_equal(pipe(ends), 0);
	AUTO_CLOSE int read_fd = ends[0];
	assert_int_equal(write_all(ends[1], "0123456789", 10), 0);
	close(ends[1]);
	AUTO(intake_close) struct intake intake;
	intake_open(&intake, read_fd, clock_monotonic());

	/* splice() refuses a file that is open for appending. */
	fcntl(file.fd, F_SETFL, O_APPEND);
	struct transfer_result result = stream_splice(&intake, &file);
	assert_int_equal(result.stop, STOP_SPLICE_REFUSED);
	fcntl(file.fd, F_SETFL, 0);
	result = stream_copy(&intake, result.good_bytes, writer_sink(&file), NULL);
	assert_int_equal(result.stop, STOP_AT_END);
	assert_text_is(child_buffer_text(file.fd, 100), "0123456789");
}

RUN(cmocka_unit_test(chunks_hold_each_touched_page_once_and_in_the_order_of_the_file),
    cmocka_unit_test(many_runs_are_read_at_once_and_a_missing_one_is_an_error),
    cmocka_unit_test(compression_takes_over_only_where_it_ends_sooner),
    cmocka_unit_test(a_copy_stops_at_the_first_write_that_fails_or_is_refused),
    cmocka_unit_test(a_silent_pipe_stops_at_its_time_limit_and_is_released),
    cmocka_unit_test(a_copy_goes_on_with_the_bytes_that_a_refused_splice_has_taken))
