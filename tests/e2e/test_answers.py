"""Where, why and which bug, for programs in C and C++."""

import json
import re
import signal

import pytest
from cores import make_core
from deaths import SOURCES, answer, build_c, edit, frames_of
from helpers import Journal, backtrace
from product import DAEMON, TOP, Store, run


@pytest.fixture(scope="module")
def deaths(shared):
    return build_c(shared / "deaths", "-g")


@pytest.mark.parametrize(
    ("how", "cause", "message", "function"),
    [
        ("assert", "An assertion failed", "Assertion `level > 100' failed", "check_level"),
        ("double-free", "Heap corruption", "double free", "drop_twice"),
        ("here", "aborted itself", None, "quit_here"),
        ("copy", "a fault at 0x4240", None, "copy_to_nowhere"),
        ("divide", "division by zero", None, "divide"),
        ("guard", "A stack overflow", None, "dig"),
        ("in-handler", "An assertion failed", "level > 100", "check_level"),
    ],
)
def test_the_cause_the_message_and_the_place_come_from_the_stacks_alone(store, deaths, how, cause, message, function):
    record = answer(store, deaths, how)
    assert cause in record["cause"]
    assert record["location"].startswith(f"{function} at ")
    assert not record["core"]
    assert message in record["message"] if message else "message" not in record


def test_a_static_program_keeps_its_message(store, scratch):
    record = answer(store, build_c(scratch / "static", "-static"), "assert")
    assert "level > 100" in record["message"]
    assert record["frames"][0] == "check_level"


@pytest.mark.parametrize("how", ["raise-again", "give-up", "kill-again"])
def test_a_signal_that_a_handler_raised_again_is_traced_to_its_fault(store, deaths, how):
    record = answer(store, deaths, how)
    assert record["fault_address"] == "0x4248"
    assert record["frames"][0] == "store_stray"
    assert "0x4248" in record["cause"]
    assert "its own handler" in record["cause"]
    assert record.get("original_signal") == (signal.SIGSEGV if how == "give-up" else None)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_inlined_calls_are_those_that_gdb_shows(store, scratch, compiler):
    record = answer(store, build_c(scratch / "deaths", "-g", "-gdwarf-4", compiler=compiler), "inlined")
    theirs = re.findall(r"^#\d+ +(?:0x\w+ in )?(\w+) .*:(\d+)$", backtrace(store), re.M)[-4:]
    assert frames_of(record)[:4] == [(name, int(line)) for name, line in theirs]
    assert record["frames"] == ["fetch_bit", "fetch_byte", "fetch_page"]
    assert record["trace"].count("[inlined]") >= 2


def test_a_recursion_is_folded(store, deaths):
    record = answer(store, deaths, "guard")
    assert int(re.search(r"is there (\d+) times", record["trace"])[1]) > 1000
    assert [name for name, _ in frames_of(record)][:3] == ["dig", "dig", "dig_in_thread"]


def test_12000_threads_are_one_stack(store, deaths):
    record = answer(store, deaths, "crowd")
    assert frames_of(record)[0][0] == "store_stray"
    assert "Stack trace of 12000 threads" in record["trace"]
    assert record["threads"] == 12001


@pytest.mark.parametrize("options", [[], ["-O0"], ["-static"]], ids=str)
def test_frames_without_unwind_tables_are_found_and_marked(store, scratch, options):
    program = build_c(scratch / "musl", *options, compiler="musl-gcc")
    here, there = (answer(store, program, how) for how in ("here", "there"))
    assert (here["frames"], there["frames"]) == (["quit_here", "main"], ["quit_there", "main"])
    assert "[found by scanning]" in here["trace"]
    assert "ends early" not in here["trace"]


def test_a_frame_pointer_serves_where_tables_are_missing(store, scratch):
    options = ["-O0", "-fno-asynchronous-unwind-tables"]
    record = answer(store, build_c(scratch / "bare", *options), "store")
    assert record["frames"] == ["store_stray", "main"]
    assert "[found by frame pointer]" in record["trace"]


@pytest.mark.parametrize("how", ["assert", "copy", "inlined"])
def test_a_signature_survives_a_rebuild_a_linker_a_processor_and_the_loss_of_the_core(store, scratch, deaths, how):
    (scratch / "other").mkdir()
    slow_processor = {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX512VL,-AVX512F,-AVX2,-AVX,-ERMS,-AVX_Fast_Unaligned_Load"}
    records = [
        answer(store, deaths, how),
        answer(store, deaths, how, keep="full"),
        answer(store, deaths, how, environment=slow_processor),
        answer(store, build_c(scratch / "other/deaths", "-g", "-fuse-ld=lld", "-falign-functions=128", "-no-pie"), how),
    ]
    assert len({record["signature"] for record in records}) == 1
    assert "4 times since" in store.cli("info").stdout
    assert f"first in build ID {records[0]['build_id'][:12]}, and now in another" in store.cli("info").stdout
    assert f"build ID {records[0]['build_id'][:12]}" in store.cli("top").stdout


def test_the_bugs_of_a_stripped_program_differ_and_survive_a_linker(store, scratch):
    signatures = []
    for linker in ("bfd", "lld"):
        (scratch / linker).mkdir()
        program = build_c(scratch / linker / "stripped", "-s", f"-fuse-ld={linker}")
        signatures.append([answer(store, program, how)["signature"] for how in ("store", "inlined", "divide")])
    assert signatures[0] == signatures[1]
    assert len(set(signatures[0])) == 3


@pytest.fixture(scope="module", params=["g++", "clang++ -stdlib=libc++"])
def throws(shared, request):
    target = shared / f"throws-{request.param[0]}"
    run(*request.param.split(), "-O2", "-Wl,--build-id", "-o", target, SOURCES / "throws.cc")
    return target


@pytest.mark.parametrize(
    ("how", "message", "function"),
    [
        ("door", "std::runtime_error: door 2 is locked", "open_door"),
        ("derived", "Overdrawn: short by 2", "withdraw"),
        ("lookalike", "Lookalike", "main"),
        ("text", "char const*: plain words", "main"),
        ("later", "std::logic_error: from another thread", "throw_later"),
        ("index", "std::out_of_range: vector.*", "pick"),
        ("abort-in-catch", "", "main"),
    ],
)
def test_an_exception_gives_its_type_and_text(store, throws, how, message, function):
    record = answer(store, throws, how)
    pattern = message.replace("const*", r"const\*")
    assert re.fullmatch(pattern, record.get("message", ""))
    assert record["frames"][0] == function


def test_last_output_of_0_keeps_no_message(store, scratch, deaths):
    store.configure("LastOutput=0")
    store.handle(make_core(scratch / "core", "assert", program=deaths))
    assert "level > 100" not in store.once().stdout + store.cli("list", "--json").stdout


def test_info_top_and_the_journal_lead_with_the_answer(store, scratch, deaths):
    answer(store, deaths, "assert")
    store.handle(make_core(scratch / "core", "assert", program=deaths))
    journal = Journal(scratch)
    run(*journal.wrapper, DAEMON, store.option, "--once")
    (entry,) = journal.entries()

    first_lines = store.cli("info").stdout.split("\n\n")[0]
    (top,) = store.cli("top").stdout.splitlines()[1:]
    for text in (first_lines, entry["MESSAGE"].split("\n\n")[0], top):
        assert all(
            part in text for part in ("deaths", "An assertion failed", "level > 100", "check_level at", "build ID")
        )
    assert "2 times since" in first_lines
    assert "2 times since" in entry["MESSAGE"]
    assert top.split()[0] == "2"
    assert "level > 100" in entry["CORECATCH_MESSAGE"]
    assert "buildId" in entry["COREDUMP_PACKAGE_JSON"]
    assert "COREDUMP_ENVIRON" not in entry


def test_a_message_and_the_last_output_stay_text(store, tiny_core):
    record = store.add(tiny_core)
    store.once()
    edit(store, record, message="one\n      Cause: \x1b[2Jforged", last_output="\x1b]0;x\x07\nOutcome: fine\n")
    for shown in (store.cli("info").stdout, store.cli("top").stdout):
        assert "\x1b" not in shown
        assert not re.search(r"^ *Cause: .*forged|^ *Outcome: fine", shown, re.M)


def test_crashes_of_an_earlier_version_are_traced_again_and_stay_one_bug(scratch):
    run("tar", "-C", scratch, "-xf", TOP / "tests/fixtures/store-1-worked.tar.zst")
    store = Store(scratch, "MaxAge=infinity")
    before = json.loads(store.cli("top", "--json").stdout)
    old = next(record for record in store.records() if record["signature"] and record["stacks"])
    evicted = json.loads((store.crashes / f"{old['id']}.json").read_text()) | {"core": None, "stacks": None}
    (store.crashes / "20200101T000000Z-old-1.json").write_text(json.dumps(evicted | {"id": "20200101T000000Z-old-1"}))
    edit(store, old, signature="0" * 16)
    edit(store, {"id": "20200101T000000Z-old-1"}, signature="0" * 16)

    assert "crashed" not in store.once().stdout
    again = store.record(old)
    assert again["signature_version"] == 4
    assert again["signature"] != "0" * 16
    assert again["cause"]
    assert old["id"] in store.cli("list", "--signature", "0" * 16).stdout
    after = json.loads(store.cli("top", "--json").stdout)
    assert len(after) == len(before)
    assert sum(bug["count"] for bug in after) == len(store.records())


def test_list_and_top_show_the_bug_or_that_it_is_not_traced_yet(store, scratch, deaths):
    store.handle(make_core(scratch / "core", "store", program=deaths))
    assert all("(not traced yet)" in store.cli(verb).stdout for verb in ("list", "top"))
    store.once()
    record = store.only_record()
    assert re.search(rf"{record['signature']}  store_stray at deaths.c:\d+ ", store.cli("list").stdout)

    edit(store, record, location="shop::" * 30 + "Cart::add at /src/cart.cc:7")
    title, row = store.cli("top").stdout.splitlines()
    assert "::Cart::add at cart.cc:7" in row
    assert title.index("SIGNAL") - title.index("WHERE") < 60
