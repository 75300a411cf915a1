#include "explain/names.h"
#include "explain/signature.h"
#include "unit.h"

enum kind {
	ABORT,
	FAULT,
	OVERFLOW
};

/*
 * functions are between blanks, the innermost first. "?" has no name and lies in the program, and "libc" has none and
 * lies there. "!" marks the frame that the original signal interrupted.
 */
static struct findings make_findings(const char *functions, enum kind kind)
{
	struct findings findings = { .is_fault = kind != ABORT, .is_overflow = kind == OVERFLOW };
	struct frames *frames = &APPEND(findings.stacks, findings.stack_count)->native;
	AUTO_FREE char *words = text_copy(functions);
	for (char *rest = words, *word; (word = strsep(&rest, " "));) {
		struct stack_frame *frame = APPEND(frames->items, frames->count);
		*frame = (struct stack_frame){ .address = hash_text(word),
			                       .module_offset = 0x10,
			                       .is_origin = *word == '!' };
		frame->module = text_copy(streq(word, "libc") ? "/usr/lib/libc.so.6" : "/srv/app");
		if (!streq(word, "?") && !streq(word, "libc"))
			frame->function = text_copy(word + frame->is_origin);
	}
	return findings;
}

static void assert_names(const char *functions, enum kind kind, const char *expected)
{
	AUTO(findings_free) struct findings findings = make_findings(functions, kind);
	AUTO(text_list_free) struct text_list names;
	signature_frames(&findings, &names);
	AUTO_FREE char *joined = text_copy("");
	FOREACH_N(name, names.items, names.count)
		text_append(&joined, "%s ", *name);
	assert_string_equal(text_trim(joined), expected);
}

TEST(frames_that_only_report_are_passed_over)
{
	assert_names("libc __GI_raise abort libc __assert_fail check main", ABORT, "check main");
	assert_names("raise abort on_fault !store main", FAULT, "store main");
	assert_names("abort_order main", ABORT, "abort_order main");
	assert_names("runtime.raise runtime.gopanic runtime.panicmem main.pay runtime.main", ABORT, "main.pay");
	assert_names("abort app::hook std::panicking::panic_with_hook core::option::expect_failed app::load", ABORT,
	             "app::load");
}

TEST(a_signature_has_only_the_programs_own_code)
{
	assert_names("abort __sanitizer::Die __asan::ReportGenericError printf_common __interceptor_printf show main",
	             ABORT, "show main");
	assert_names("abort absl::lts_20240722::log_internal::LogMessage::Die check boost::asio::run main", ABORT,
	             "check main");
	assert_names("abort __fortify_fail __stack_chk_fail copy whatever main", ABORT, "copy");
	assert_names("_serverAssert lookup main", FAULT, "lookup main");
	assert_names("sanitizer::clean rust_shop::pay main", FAULT, "sanitizer::clean rust_shop::pay main");
}

TEST(a_fault_is_a_bug_even_in_what_reports_another)
{
	assert_names("write_log std::terminate run main", FAULT, "write_log run main");
}

TEST(three_frames_count_and_none_beyond_main)
{
	assert_names("a.cold b.isra.0 ? d e", FAULT, "a b app+0x10");
	assert_names("a.part.0 a main libc _start", FAULT, "a main");
}

TEST(a_helper_is_kept_under_one_name_on_every_processor)
{
	assert_names("__memmove_avx_unaligned_erms copy main", FAULT, "memmove copy main");
	assert_names("__memcpy_sse2_unaligned memcpy copy main", FAULT, "memmove copy main");
	assert_names("abort malloc_printerr _int_free release main", ABORT, "free release main");
}

TEST(a_name_loses_what_changes_from_build_to_build)
{
	static const char *const cases[][2] = {
		{ "shop::Cart<std::pair<int, long> >::add(int (*)(char)) const [clone .isra.0]", "shop::Cart::add" },
		{ "run(int)::{lambda(auto:1)#2}::operator()<int>(int) const", "run::{lambda}::operator()" },
		{ "label[abi:cxx11](int)", "label" },
		{ "Money::operator<<(int)", "Money::operator<<" },
		{ "app::load::<u32>::{closure#0}", "app::load::{closure}" },
		{ "app::load::{{closure}}", "app::load::{closure}" },
		{ "<app::Row<T> as core::fmt::Display>::fmt", "<app::Row as core::fmt::Display>::fmt" },
		{ "main.(*Pool[...]).Get.func2.1", "main.(*Pool).Get.func" },
		{ "main.partition", "main.partition" },
	};
	FOREACH(each, cases)
		assert_text_is(name_make_plain((*each)[0]), (*each)[1]);
}

TEST(a_recursion_is_the_same_wherever_it_overflows)
{
	const char *cycle = "memset odd even odd even odd even odd even odd even";
	assert_names(cycle, OVERFLOW, "even odd");
	assert_names(cycle + strlen("memset "), OVERFLOW, "even odd");
	assert_names(cycle + strlen("memset odd "), OVERFLOW, "even odd");
	assert_names(cycle, FAULT, "memset odd even odd");
}

TEST(the_hash_is_that_of_earlier_versions_and_depends_on_the_signal)
{
	char *names[] = { "load", "main" };
	assert_text_is(signature_make(11, names, 2), "1b9ad013f316317e");
	assert_text_is(signature_make(6, names, 2), "56e0a1d5e83ecce0");
}

RUN(cmocka_unit_test(a_signature_has_only_the_programs_own_code),
    cmocka_unit_test(frames_that_only_report_are_passed_over),
    cmocka_unit_test(a_fault_is_a_bug_even_in_what_reports_another),
    cmocka_unit_test(three_frames_count_and_none_beyond_main),
    cmocka_unit_test(a_helper_is_kept_under_one_name_on_every_processor),
    cmocka_unit_test(a_name_loses_what_changes_from_build_to_build),
    cmocka_unit_test(a_recursion_is_the_same_wherever_it_overflows),
    cmocka_unit_test(the_hash_is_that_of_earlier_versions_and_depends_on_the_signal))
