"""The reason that a sanitizer, a library or the core itself knows, and signatures from the program's own code."""

import pytest
from deaths import answer, build_c, long

ABORTING = {
    "ASAN_OPTIONS": "abort_on_error=1:disable_coredump=0",
    "UBSAN_OPTIONS": "abort_on_error=1:disable_coredump=0",
}


def build(target, *options, **more):
    return build_c(target, *options, source="reasons.c", **more)


@pytest.fixture(scope="module")
def reasons(shared):
    return build(shared / "reasons", "-g", "-fstack-protector-strong")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_sanitizer_gives_its_verdict_and_the_faulty_function(store, scratch, compiler):
    program = build(scratch / "sanitized", "-fsanitize=address", "-O1", "-g", compiler=compiler)
    bugs = {
        "behind": ("heap-buffer-overflow", "read_behind_shelf"),
        "returned": ("heap-use-after-free", "read_returned_shelf"),
        "label": ("heap-buffer-overflow", "copy_label"),
        "note": ("heap-buffer-overflow", "copy_note"),
    }
    for how, (verdict, function) in bugs.items():
        record = answer(store, program, how, environment=ABORTING)
        assert record["message"].startswith(f"AddressSanitizer: {verdict} on address")
        assert "sanitizer" in record["cause"]
        assert record["frames"][0] == function
        assert record["location"].startswith(f"{function} at ")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_undefined_behaviour(store, scratch, compiler):
    program = build(scratch / "sanitized", "-fsanitize=undefined", "-fno-sanitize-recover", compiler=compiler)
    record = answer(store, program, "weights", keep="full", with_output=True, environment=ABORTING)
    assert record["message"].startswith("signed integer overflow")
    assert record["frames"][0] == "add_weights"


@pytest.mark.parametrize("with_output", [False, True])
@pytest.mark.parametrize(
    ("how", "message", "function"),
    [("glib", "(pallets >= 0)", "check_with_glib"), ("glib-error", "gate 7 is blocked", "give_up_with_glib")],
)
def test_glib(store, reasons, how, message, function, with_output):
    record = answer(store, reasons, how, keep="stacks" if with_output else "full", with_output=with_output)
    assert record["message"].endswith(message)
    assert record["frames"][0] == function


@pytest.fixture(scope="module", params=["-g", *long("-g0")])
def checks(shared, request):
    options = [request.param, "-O1", "-lglog", "-labsl_raw_logging_internal"]
    return build_c(shared / f"checks{request.param}", *options, compiler="g++", source="checks.cc")


@pytest.mark.parametrize(
    ("how", "message", "function"),
    [
        ("routes", "parse error at line 1, column 3", "load_routes"),
        ("depots", "invalid literal", "load_depots"),
        ("check", "Check failed: pallets >= 0 (-2 vs. 0) in hall 4", "count_stock"),
        ("fatal", "gate 2 is stuck", "close_gate"),
        ("raw", "no truck is left", "count_trucks"),
    ],
)
def test_a_librarys_check_gives_its_text_and_the_caller(store, checks, how, message, function):
    for keep, with_output in (("full", False), ("stacks", True)):
        record = answer(store, checks, how, keep=keep, with_output=with_output)
        assert message in record.get("message", ""), keep
        assert record["frames"][0] == function
        assert record["location"].startswith(function)


@pytest.mark.parametrize(
    ("how", "line"),
    [
        ("glib", "depot:ERROR:other.c:9:unload: assertion failed: (forklifts > 1)"),
        ("glib-error", "(process:1): depot-ERROR **: 10:11:12.131: the roof has fallen in"),
        ("trap", "fatal: the roof has fallen in"),
    ],
    ids=["assertion", "error", "any"],  # a test's name is in the environment, and so in the process's memory
)
def test_the_verdict_of_another_process_is_not_taken(store, reasons, how, line):
    record = answer(store, reasons, how, keep="full", with_output=True, others=(f"{line}\n", f"{line}\n"))
    assert line[-10:] not in record.get("message", "")
    assert (how == "trap") == ("message" not in record)


def test_a_bus_error_names_the_file(store, reasons):
    cause = answer(store, reasons, "cut")["cause"]
    assert "byte 300000 of the mapped file" in cause
    assert "/routes.db, probably past its end" in cause


@pytest.mark.parametrize(
    ("how", "cause"), [("trap", "A trap that the compiler set"), ("foreign", "this processor lacks")]
)
def test_a_trap_is_told_from_code_for_another_processor(store, reasons, how, cause):
    assert cause in answer(store, reasons, how)["cause"]


def test_an_overrun_of_the_stack_is_one_bug_however_long_it_is(store, scratch, reasons):
    records = [answer(store, reasons, "x", "a" * length) for length in (30, 300)]
    assert [record["frames"] for record in records] == [["copy_street"]] * 2

    unguarded = build(scratch / "unguarded", "-fno-stack-protector")
    assert [answer(store, unguarded, "x", "a" * length)["frames"] for length in (60, 300)] == [["copy_street"]] * 2


def test_two_functions_of_a_stripped_program_are_two_bugs(store, scratch):
    program = build(scratch / "stripped", "-s")
    first, second, again = (answer(store, program, how)["signature"] for how in ("first", "second", "first"))
    assert first == again != second


def test_a_function_like_die_is_not_the_place(store, scratch):
    (scratch / "own.c").write_text(
        """#include <stdlib.h>
        __attribute__((noreturn)) void complain(const char *format, ...) { abort(); }
        void load(int count) { complain("%d", count); }
        int main(int count, char **words) { load(count); }"""
    )
    assert answer(store, build_c(scratch / "own", "-g", "-O0", source=scratch / "own.c"))["frames"] == ["load", "main"]
