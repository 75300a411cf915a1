#include "base/child.h"
#include "contents/extract.h"
#include "unit.h"

/* Runs of noise, of written zeros and of holes, of any length and at any offset. */
static void open_random_file(struct corefile *ret, uint64_t *seed)
{
	static uint8_t data[5 * MIB];
	AUTO_CLOSE int fd = child_buffer("");
	uint64_t size = 0;
	for (uint64_t runs = draw(seed, 12); runs > 0; runs--) {
		uint64_t kind = draw(seed, 3), length = draw(seed, sizeof(data) >> draw(seed, 16));
		for (size_t i = 0; i < length && kind > 0; i++)
			data[i] = kind == 1 ? 0 : draw(seed, 16);
		assert_int_equal(kind > 0 ? pwrite_all(fd, data, length, size) : 0, 0);
		size += length;
	}
	assert_int_equal(file_resize(fd, size), 0);
	assert_int_equal(corefile_open(ret, fd, false), 0);
}

static void pack_on_threads(struct corefile *ret, const struct corefile *raw, unsigned threads)
{
	AUTO_CLOSE int fd = child_buffer("");
	AUTO(compressor_close) struct compressor compressor;
	compressor_open(&compressor, sink_from_fd(&fd), 1, threads);
	assert_int_equal(contents_copy(raw, compressor_sink(&compressor), 1), 0);
	assert_int_equal(compressor_finish(&compressor, raw->size_bytes), 0);
	assert_int_equal(corefile_open(ret, fd, true), 0);
}

static void open_packed(struct corefile *ret, const struct corefile *raw)
{
	pack_on_threads(ret, raw, 1);
}

static void assert_same(int fd, const struct corefile *raw)
{
	AUTO_FREE char *found = must(malloc(raw->size_bytes + 1)), *expected = must(malloc(raw->size_bytes + 1));
	assert_int_equal(pread_full(fd, found, raw->size_bytes + 1, 0), raw->size_bytes);
	assert_int_equal(pread_exact(raw->fd, expected, raw->size_bytes, 0), 0);
	assert_true(memcmp(found, expected, raw->size_bytes) == 0);
}

TEST(compress_then_dump_gives_the_same_bytes)
{
	uint64_t seed = 1;
	for (int round = 0; round < 60; round++) {
		AUTO(corefile_close) struct corefile raw = COREFILE_NONE, compressed = COREFILE_NONE;
		open_random_file(&raw, &seed);
		pack_on_threads(&compressed, &raw, 1 + round % COMPRESSOR_MAX_THREADS);
		assert_int_equal(contents_compare(&compressed, &raw), 0);

		AUTO_CLOSE int file_fd = child_buffer(""), stream_fd = child_buffer(""), zstd_fd = child_buffer("");
		assert_int_equal(extract_to_file(&compressed, file_fd, (struct progress){ 0 }), 0);
		assert_same(file_fd, &raw);
		assert_int_equal(extract_to_stream(round % 2 ? &compressed : &raw, stream_fd, (struct progress){ 0 }),
		                 0);
		assert_same(stream_fd, &raw);
		assert_int_equal(child_run(&(struct child_options){ (char *[]){ "zstd", "-dq", NULL },
		                                                    { compressed.fd, zstd_fd, 2 } },
		                           MINUTE),
		                 0);
		assert_same(zstd_fd, &raw);
	}
}

TEST(a_byte_in_a_hole_fails_the_comparison)
{
	AUTO(corefile_close) struct corefile raw = COREFILE_NONE, compressed = COREFILE_NONE;
	AUTO_CLOSE int fd = child_buffer("start");
	assert_int_equal(file_resize(fd, 1024 * GIB), 0);
	assert_int_equal(corefile_open(&raw, fd, false), 0);
	open_packed(&compressed, &raw);
	assert_int_equal(contents_compare(&compressed, &raw), 0);
	assert_int_equal(pwrite_all(fd, "x", 1, 500 * GIB), 0);
	assert_int_equal(contents_compare(&compressed, &raw), -EBADMSG);
}

TEST(no_flipped_bit_passes_for_other_data)
{
	AUTO(corefile_close) struct corefile raw = COREFILE_NONE, compressed = COREFILE_NONE;
	AUTO_CLOSE int fd = child_buffer("some text, some text, some text");
	assert_int_equal(file_resize(fd, MIB), 0);
	assert_int_equal(corefile_open(&raw, fd, false), 0);
	open_packed(&compressed, &raw);

	uint8_t byte;
	for (uint64_t bit = 0; pread_exact(compressed.fd, &byte, 1, bit / 8) == 0; bit++) {
		AUTO(corefile_close) struct corefile damaged = COREFILE_NONE;
		AUTO_CLOSE int out_fd = child_buffer("");
		pwrite_all(compressed.fd, &(uint8_t){ byte ^ 1 << bit % 8 }, 1, bit / 8);
		if (corefile_open(&damaged, compressed.fd, true) == 0 &&
		    extract_to_stream(&damaged, out_fd, (struct progress){ 0 }) == 0)
			assert_same(out_fd, &raw);
		pwrite_all(compressed.fd, &byte, 1, bit / 8);
	}
}

RUN(cmocka_unit_test(compress_then_dump_gives_the_same_bytes), cmocka_unit_test(a_byte_in_a_hole_fails_the_comparison),
    cmocka_unit_test(no_flipped_bit_passes_for_other_data))
