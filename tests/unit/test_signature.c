#include "trace/signature.h"
#include "unit.h"

/* functions are between spaces, the innermost first. "?" has no name, and "!" marks a frame that a signal interrupted.
 */
static void assert_names(const char *functions, bool overflowed, const char *expected)
{
	AUTO_FREE char *words = text_copy(functions), *joined = text_copy("");
	struct frame_name frames[TRACE_MAX_FRAMES];
	size_t count = 0;
	for (char *rest = words, *word; count < COUNT(frames) && (word = strsep(&rest, " ")); count++) {
		frames[count] =
			(struct frame_name){ .module = "app", .module_offset = 0x10, .interrupted = *word == '!' };
		if (*word != '?')
			frames[count].function = word + (*word == '!');
	}

	AUTO(text_list_free) struct text_list names;
	signature_frames(frames, count, overflowed, &names);
	FOREACH_N(name, names.items, names.count)
		text_append(&joined, "%s ", *name);
	assert_string_equal(text_trim(joined), expected);
}

TEST(frames_that_only_report_are_passed_over)
{
	assert_names("? __GI_raise abort ? __assert_fail check main", false, "check main");
	assert_names("raise abort on_fault ? !store main", false, "store main");
	assert_names("abort_order main", false, "abort_order main");
}

TEST(five_frames_count_without_the_compilers_suffixes)
{
	assert_names("a.cold b.isra.0 ? d.constprop.3 e f", false, "a b app+0x10 d e");
}

TEST(a_recursion_is_the_same_wherever_it_overflows)
{
	AUTO_FREE char *cycle = NULL;
	for (int i = 0; i < TRACE_MAX_FRAMES; i++)
		text_append(&cycle, "odd even ");
	AUTO_FREE char *in_helper = text_format("memset %s", cycle);
	assert_names(cycle, true, "even odd");
	assert_names(cycle + strlen("odd "), true, "even odd");
	assert_names(in_helper, true, "even odd");
	assert_names(in_helper, false, "memset odd even odd even");
}

TEST(the_signature_is_that_of_earlier_versions_and_depends_on_the_signal)
{
	char *names[] = { "load", "main" };
	assert_text_is(signature_make(11, names, 2), "1b9ad013f316317e");
	assert_text_is(signature_make(6, names, 2), "56e0a1d5e83ecce0");
}

RUN(cmocka_unit_test(frames_that_only_report_are_passed_over),
    cmocka_unit_test(five_frames_count_without_the_compilers_suffixes),
    cmocka_unit_test(a_recursion_is_the_same_wherever_it_overflows),
    cmocka_unit_test(the_signature_is_that_of_earlier_versions_and_depends_on_the_signal))
