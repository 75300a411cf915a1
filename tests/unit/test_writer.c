/* What comes of writing a file in chunks. */
#include "base/child.h"
#include "scratch.h"
#include "store/writer.h"

#include <fcntl.h>

#define PIECE_BYTES (32 * KIB)

static void open_file(struct scratch *scratch, struct writer *file, uint64_t max_bytes)
{
	struct writer_options options = { .allowed_user = NO_USER,
		                          .chunk_bytes = MIB,
		                          .max_bytes = max_bytes,
		                          .size_bytes = 64 * MIB,
		                          .bypasses_cache = true };
	scratch_open(scratch, "");
	assert_int_equal(writer_open(file, &scratch->store, scratch->store.crashes_fd, "core", options), 0);
}

/* Gives what the writer gives. */
static int splice_piece(struct writer *file, struct range *range, uint64_t data_end)
{
	static char bytes[PIECE_BYTES];
	memset(bytes, 'x', sizeof(bytes));
	int ends[2];
	assert_int_equal(pipe(ends), 0);
	AUTO_CLOSE int read_fd = ends[0], write_fd = ends[1];
	assert_int_equal(write_all(write_fd, bytes, range_bytes(*range)), 0);
	return writer_splice(file, read_fd, range, data_end);
}

TEST(pieces_land_at_their_offsets_and_only_known_data_is_preallocated)
{
	AUTO(scratch_close) struct scratch scratch;
	AUTO(writer_close) struct writer file = WRITER_NONE;
	open_file(&scratch, &file, UNLIMITED);
	assert_int_equal(splice_piece(&file, &(struct range){ 40 * MIB, 40 * MIB + PIECE_BYTES }, 0), 0);
	assert_true(file_disk_bytes(file.fd, "") < 4 * PIECE_BYTES);
	assert_int_equal(splice_piece(&file, &(struct range){ 0, PIECE_BYTES }, 30 * MIB), 0);
	assert_true(file_disk_bytes(file.fd, "") < 2 * MIB);

	char bytes[2];
	assert_int_equal(pread_exact(file.fd, bytes, 2, 40 * MIB - 1), 0);
	assert_memory_equal(bytes, "\0x", 2);
	assert_int_equal(pread_exact(file.fd, bytes, 2, PIECE_BYTES - 1), 0);
	assert_memory_equal(bytes, "x", 2);
}

TEST(a_refusal_tells_how_far_the_range_was_written)
{
	AUTO(scratch_close) struct scratch scratch;
	AUTO(writer_close) struct writer file = WRITER_NONE;
	open_file(&scratch, &file, 2 * BLOCK_BYTES);
	struct range range = { MIB, MIB + PIECE_BYTES };
	assert_int_equal(splice_piece(&file, &range, 0), WRITE_AT_MAX_SIZE);
	assert_int_equal(range.start, MIB + 2 * BLOCK_BYTES);
}

TEST(a_file_that_refuses_splice_gets_the_same_bytes)
{
	AUTO(scratch_close) struct scratch scratch;
	AUTO(writer_close) struct writer file = WRITER_NONE;
	open_file(&scratch, &file, UNLIMITED);

	/* splice() refuses a file that is open for appending. */
	assert_int_equal(file_resize(file.fd, 0), 0);
	fcntl(file.fd, F_SETFL, O_APPEND);
	scratch.store.extent_overhead_bytes = 0;
	assert_int_equal(splice_piece(&file, &(struct range){ 0, 10 }, 0), 0);
	assert_text_is(child_buffer_text(file.fd, 100), "xxxxxxxxxx");
}

RUN(cmocka_unit_test(pieces_land_at_their_offsets_and_only_known_data_is_preallocated),
    cmocka_unit_test(a_refusal_tells_how_far_the_range_was_written),
    cmocka_unit_test(a_file_that_refuses_splice_gets_the_same_bytes))
