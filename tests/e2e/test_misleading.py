"""Crashes that are easily given a false place, taken for one bug, or taken for two."""

import shutil
import struct

import pytest
from cores import make_core
from deaths import SOURCES, answer, build_c, line_with, live_answer, long
from product import CACHE, run

MISLEADS = SOURCES / "misleads.cc"


def build(folder, *options, compiler="g++"):
    folder.mkdir(exist_ok=True)
    return build_c(folder / "misleads", *options, compiler=compiler, source="misleads.cc")


@pytest.fixture(scope="module")
def misleads(shared):
    return build(shared / "misleads", "-g")


@pytest.fixture(scope="module", params=["g++ -g", "clang++ -g", "g++"])
def any_build(request, shared, misleads):
    compiler, *options = request.param.split()
    return misleads if request.param == "g++ -g" else build(shared / request.param, *options, compiler=compiler)


@pytest.mark.parametrize(
    ("kind", "places"),
    [
        ("lambda", ["plan_backup::{lambda}", "plan_cleanup::{lambda}"]),
        ("helper", ["merge_pages", "split_pages"]),
        ("reporter", ["check_stock", "check_stock"]),
        ("rethrown", ["fetch_later", "fetch_later"]),
    ],
)
def test_two_bugs_are_two_and_each_has_its_place(scratch, any_build, kind, places):
    records = [live_answer(scratch, any_build, kind, *words) for words in ([], ["other"])]
    assert [record["location"][: len(place)] for record, place in zip(records, places, strict=True)] == places
    assert records[0]["signature"] != records[1]["signature"]


@pytest.mark.parametrize(
    ("kind", "cause", "place", "message"),
    [
        ("helper", "aborted itself", 'give_up("the page is empty")', "internal error: the page is empty"),
        ("loop", "aborted itself", "\t\t\tabort();", None),
        (
            "reporter",
            "failed; its own handler caught the SIGABRT, and then faulted",
            "zero > 0",
            "zero > 0",
        ),
        ("own-passed-on", "An assertion failed.", "zero > 0", "zero > 0"),
        ("passed-on", "SIGABRT was sent to the process; by whom is not known", "\tsleep(60);", None),
        ("other-thread", "SIGABRT was sent to this thread by another", "\tsleep(60);", None),
        ("unseen", "from which thread is not known", None, None),
        ("misaligned", "A valid pointer that is not aligned", '"misaligned"', None),
        ("garbage", "a pointer that was garbage", '"garbage"', None),
        ("float", "A floating-point division by zero", '"float"', None),
        ("integer", "An integer division by zero", '"integer"', None),
        ("exit", "Another thread was in exit()", "*nowhere = number", None),
    ],
)
def test_the_cause_and_the_place_are_true(scratch, misleads, kind, cause, place, message):
    record = live_answer(scratch, misleads, kind)
    if kind == "unseen" and "location" in record:  # it had not yet returned from kill()
        cause, place = "aborted itself", "kill(getpid(), SIGABRT), pause()"
    assert cause in record["cause"]
    assert record["location"].endswith(line_with(MISLEADS, place)) if place else "location" not in record
    assert message in record["message"] if message else "message" not in record


def test_the_thread_that_has_killed_its_process_is_the_one_at_fault(scratch, misleads):
    places = [live_answer(scratch, misleads, "kill", *words)["location"] for words in ([], ["other"])]
    assert [place.split()[0] for place in places] == ["merge_pages", "split_pages"]


def test_one_bug_is_one_whatever_its_signal_interrupted_and_whoever_reported_it(scratch, misleads):
    assert len({live_answer(scratch, misleads, "interrupted", *words)["signature"] for words in ([], ["other"])}) == 1
    kinds = ("assert", "reporter", "own-passed-on")
    assert len({live_answer(scratch, misleads, kind)["frames"][0] for kind in kinds}) == 1


@pytest.mark.parametrize("layout", ["separate-code", "noseparate-code"])
def test_code_that_was_moved_keeps_its_names(store, scratch, layout):
    program = build(scratch / "moved", "-g", f"-Wl,-z,{layout}")
    assert live_answer(scratch, program, "moved")["location"].startswith("check_stock at")
    assert answer(store, program, "moved", "other")["location"].startswith("report_crash at")


def test_generated_code_is_called_so(scratch, misleads):
    record = live_answer(scratch, misleads, "generated")
    assert record["location"] == "generated code"
    assert "?? (generated code)" in record["trace"]


def test_a_binary_that_patchelf_has_changed_fits_its_debug_file(scratch):
    program = build_c(scratch / "deaths", "-g", "-no-pie")
    place = live_answer(scratch, program, "store")["location"]
    run("objcopy", "--only-keep-debug", program, scratch / "deaths.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=deaths.debug", program, cwd=scratch)
    run("patchelf", "--set-rpath", "/opt/shop/lib", program)
    assert live_answer(scratch, program, "store")["location"] == place


def test_a_static_stripped_program_has_its_message_and_no_false_place(store, scratch):
    record = answer(store, build_c(scratch / "static", "-static", "-s"), "double-free")
    assert "double free" in record["message"]
    assert "location" not in record


def library(scratch, name, source, *options):
    (scratch / f"{name}.c").write_text(source)
    run("gcc", "-g", "-O1", "-shared", "-fPIC", "-o", scratch / f"{name}.so", scratch / f"{name}.c", *options)
    return scratch / f"{name}.so"


def test_a_library_that_was_overwritten_is_named(scratch):
    path = library(scratch, "tick", 'int puts(const char *); int tick(void) { return puts("tick") + 1; }')
    shutil.copy(path, scratch / "new.so")
    script = f"import ctypes, os; t = ctypes.CDLL('{path}').tick; t(); os.system('sleep 0.1; cp new.so tick.so'); t()"
    assert f"{path} was overwritten" in live_answer(scratch, "/usr/bin/python3", "-c", script, cwd=scratch)["cause"]


def test_an_extension_with_lines_is_the_place_beside_its_caller(scratch):
    path = library(scratch, "scale", "int weigh(int *grams)\n{\n\treturn *grams;\n}\n")
    (scratch / "post.py").write_text(f"import ctypes\ndef send(): ctypes.CDLL('{path}').weigh(None)\nsend()\n")
    place = live_answer(scratch, "/usr/bin/python3", scratch / "post.py")["location"]
    assert place == f"weigh at {scratch}/scale.c:3, called by send at {scratch}/post.py:2"


def test_a_fault_in_jni_code_is_the_place_beside_its_caller(scratch):
    path = library(scratch, "scale", "int *grams;\nint Java_Post_weigh(void)\n{\n\treturn *grams;\n}\n")
    body = f'static native int weigh(); public static void main(String[] a) {{ System.load("{path}"); weigh(); }}'
    (scratch / "Post.java").write_text(f"class Post {{ {body} }}")
    place = live_answer(scratch, "java", "-Xmx32m", "Post.java", cwd=scratch)["location"]
    assert place == f"Java_Post_weigh at {scratch}/scale.c:4, called by Post.weigh"


def test_an_exception_in_a_promise_is_like_any_other(scratch):
    source = (
        'function pay(n) { throw new TypeError("no card for order " + n) }\nfunction refund(n) { n.card.charge() }\n'
    )
    (scratch / "shop.js").write_text(source + "Promise.resolve(7).then(process.argv[2] ? refund : pay)\n")
    command = ["node", "--abort-on-uncaught-exception", scratch / "shop.js"]
    records = [live_answer(scratch, *command, *words) for words in ([], ["other"])]
    assert records[0]["message"] == "TypeError: no card for order 7"
    assert [record["location"] for record in records] == [f"pay at {command[2]}:1", f"refund at {command[2]}:2"]


def test_a_number_that_ocaml_gives_a_function_is_no_part_of_the_bug(scratch):
    signatures = set()
    for name in ("camlFirst__width_82", "camlFirst__width_86"):
        (scratch / "first.c").write_text(f"int {name}(int *p) {{ return *p; }} int main(void) {{ return {name}(0); }}")
        run("gcc", "-o", scratch / "first", scratch / "first.c")
        signatures.add(live_answer(scratch, scratch / "first")["signature"])
    assert len(signatures) == 1


def test_a_program_that_has_changed_its_folder_keeps_its_path(scratch):
    (scratch / "job.py").write_text("import os; os.chdir('/'); os.abort()")
    for variables, program in (({"PWD": str(scratch)}, f"{scratch}/job.py"), ({"PWD": "/"}, "job.py")):
        assert live_answer(scratch, "/usr/bin/python3", "./job.py", cwd=scratch, env=variables)["program"] == program


def test_a_core_of_mips_has_its_own_order_and_numbers(store, scratch):
    raw = make_core(scratch / "core", "how=segv").path.read_bytes()
    raw = raw.replace(b"\4\0\x3e\0", b"\4\0\x08\0", 1)
    (scratch / "mips").write_bytes(raw.replace(struct.pack("<3i", 11, 0, 1), struct.pack("<3i", 11, 1, 0)))
    store.cli("import", scratch / "mips")
    assert "A bad pointer: a fault at 0x1234" in store.only_record()["cause"]


def test_a_core_without_memory_is_not_called_damaged(store, tiny_core, scratch):
    raw = bytearray(tiny_core.path.read_bytes())
    struct.pack_into("<H", raw, 44, 1)  # only the notes are left
    (scratch / "minimal").write_bytes(raw)
    assert "has none of its threads' stacks" in store.cli("import", scratch / "minimal").stderr


@pytest.mark.parametrize("runtime", long("ruby", "tcmalloc", "zig"))
def test_general_rules_give_the_text_and_a_place_near_the_fault(scratch, runtime):
    if runtime == "ruby":
        command, message, place = (
            ["ruby", "-rfiddle", "-e", "Fiddle::Pointer.new(8)[0]"],
            "Segmentation fault",
            "fiddle",
        )
    elif runtime == "tcmalloc":
        (scratch / "a.c").write_text("void free(void *); int main(void) { static char b[99]; free(b + 16); }")
        run("gcc", "-w", "-o", scratch / "a", scratch / "a.c", "-l:libtcmalloc_minimal.so.4")
        command, message, place = [scratch / "a"], "Attempt to free invalid pointer", "main"
    else:
        source = 'fn pick(i: usize) u8 { return "abc"[i]; }\npub fn main() void { _ = pick(7); }\n'
        (scratch / "a.zig").write_text(source)
        run(CACHE / "zig/bin/zig", "build-exe", "a.zig", cwd=scratch)
        command, message, place = [scratch / "a"], "index out of bounds", "a.pick"
    record = live_answer(scratch, *command)
    assert message in record["message"]
    assert record["location"].startswith(place)
