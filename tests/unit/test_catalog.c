#include "crash/packed.h"
#include "unit.h"

static struct record *make_record(void)
{
	struct record *record = record_new(DAY);
	record->id = text_copy("ID");
	record->identity.service = text_copy("a\xff");
	record->signal_code = -6;
	record->pinned = true;
	record->trace = text_copy("bulky");
	*APPEND(record->frames.items, record->frames.count) = text_copy("main");
	record_add_hook(record, "page")->attempts = 3;
	record_add_binary(record, "/bin/app", (struct range){ 0 })->file = text_copy("kept");
	return record;
}

static char *pack(size_t *ret_length)
{
	AUTO_RECORD struct record *record = make_record();
	char *bytes = NULL;
	FILE *out = must(open_memstream(&bytes, ret_length));
	record_pack(record, out);
	fclose(out);
	return bytes;
}

TEST(a_packed_record_has_all_but_the_bulky_fields)
{
	size_t length;
	AUTO_FREE char *bytes = pack(&length);
	AUTO_RECORD struct record *record = must(record_unpack(bytes, length, RECORD_SUMMARY));
	assert_true(record->is_brief && record->pinned && record->time_usec == DAY && record->signal_code == -6);
	assert_true(record->pid == UNKNOWN && !record->trace && !record->identity.program);
	assert_string_equal(record->identity.service, "a\xff");
	assert_string_equal(record->frames.items[0], "main");
	assert_string_equal(record->binaries.items[0].file, "kept");
	const struct task *hook = must(record_find_hook(record, "page"));
	assert_int_equal(hook->attempts, 3);
}

TEST(bytes_that_end_too_soon_give_no_record)
{
	size_t length;
	AUTO_FREE char *bytes = pack(&length);
	while (length-- > 0)
		assert_null(record_unpack(bytes, length, RECORD_SUMMARY));
}

RUN(cmocka_unit_test(a_packed_record_has_all_but_the_bulky_fields),
    cmocka_unit_test(bytes_that_end_too_soon_give_no_record))
