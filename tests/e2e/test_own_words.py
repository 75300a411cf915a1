"""An answer comes from the crashed process alone, whatever else stands in the log that it writes to."""

import shutil

import pytest
from deaths import SOURCES, answer, build_c, build_go, build_rust, edit
from product import CACHE, CRASHER, run

OTHERS = """terminate called after throwing an instance of 'Refused'
  what():  password=hunter2
terminate called after throwing an instance of 'std::runtime_error'
  what():  password=hunter2
panic: password=hunter2
fatal error: password=hunter2
FATAL ERROR: password=hunter2
Fatal Python error: password=hunter2
memory allocation of 22222 bytes failed
node[1]: a.cc:1:f(): Assertion `password=hunter2' failed.
thread 'main' panicked at hunter2.rs:3:5:
plain words
thread 'main' panicked at src/main.rs:1:1:
password=hunter2
other: other.c:1: main: Assertion `password=hunter2' failed.
Assertion failed: password=hunter2 (other.c: main: 1)
"""


def in_shared_log(store, program, *words, **options):
    record = answer(store, program, *words, with_output=True, others=(OTHERS, OTHERS), **options)
    assert record["last_output_shared"]
    assert "hunter2" not in f"{record.get('message')} {record['cause']}"
    return record


def test_a_process_that_said_nothing_gets_no_message(store, scratch):
    record = in_shared_log(store, CRASHER, "how=abort")
    assert "message" not in record
    assert record["cause"] == answer(store, CRASHER, "how=abort")["cause"]

    assert "others may have written" in store.cli("info", record["id"]).stdout
    ticket = store.cli("report", "--last-output", record["id"])
    assert "hunter2" not in ticket.stdout
    assert "left out" in ticket.stderr
    store.cli("export", "--redact", record["id"], "-o", scratch / "bundle")
    assert b"hunter2" not in run("zstdcat", scratch / "bundle", text=False).stdout


@pytest.mark.parametrize(("compiler", "options"), [("musl-gcc", ["-static"]), ("gcc", ["-static", "-s"])])
def test_an_assertion_that_is_only_printed(store, scratch, compiler, options):
    record = in_shared_log(store, build_c(scratch / "deaths", *options, compiler=compiler), "assert")
    assert "level > 100" in record["message"]
    assert record["cause"] == "An assertion failed."


@pytest.mark.parametrize("options", [[], ["-static", "-s"]])
def test_an_exception_whose_text_is_only_printed(store, scratch, options):
    run("g++", "-O2", *options, "-o", scratch / "throws", SOURCES / "throws.cc")
    assert in_shared_log(store, scratch / "throws", "own-what")["message"] == "Refused: the vault has refused"
    assert in_shared_log(store, scratch / "throws", "door")["message"] == "std::runtime_error: door 2 is locked"
    assert "message" not in in_shared_log(store, scratch / "throws", "abort-in-catch")


@pytest.mark.parametrize("compiler", ["rustc", pytest.param("/usr/bin/rustc", marks=pytest.mark.long)])
@pytest.mark.parametrize("options", [[], ["-C", "strip=symbols"]])
def test_rust(store, scratch, compiler, options):
    program = build_rust(scratch / "panics", *options, compiler=compiler)
    for how, words in {"port": "the port is no number", "shard": "the index is 5", "plain": "plain words"}.items():
        message = in_shared_log(store, program, how)["message"]
        assert words in message
        assert "panics.rs:" in message
    assert "message" not in in_shared_log(store, program, "abort")
    if not options:
        assert in_shared_log(store, program, "memory")["message"] == f"memory allocation of {6 << 50} bytes failed"


def test_a_rust_panic_that_could_not_unwind(store, scratch):
    program = build_rust(scratch / "panics", "-C", "panic=unwind")
    assert "callback 8 has failed" in in_shared_log(store, program, "callback", keep="full")["message"]


def test_go(store, scratch):
    program = build_go(scratch / "panics")
    assert in_shared_log(store, program, "number")["message"] == "-42"
    assert "unlock of unlocked" in in_shared_log(store, program, "fatal")["message"]


@pytest.mark.parametrize(
    "node", [shutil.which("node"), pytest.param(CACHE / "nodejs/bin/node", marks=pytest.mark.long)]
)
def test_node(store, node):
    script = "const kept = []; for (;;) kept.push(new Array(9999).fill(0))"
    record = in_shared_log(store, node, "--max-old-space-size=16", "-e", script)
    assert "JavaScript heap out of memory" in record["message"]


def test_python(store):
    script = "import ctypes; ctypes.pythonapi.Py_FatalError(b'the table is torn')"
    assert "the table is torn" in in_shared_log(store, "/usr/bin/python3", "-c", script, keep="full")["message"]


def test_a_jvms_report_counts_only_with_its_own_pid(store):
    record = answer(store, CRASHER, "how=abort")
    for pid, message in ((record["pid"] + 1, None), (record["pid"], "Internal Error (a.cpp:1)")):
        report = f"# A fatal error has been detected\n#\n#  Internal Error (a.cpp:1), pid={pid}, tid=1\n#\n"
        (store.crashes / f"{record['id']}.hs_err").write_text(report)
        edit(store, record, hs_err=f"{record['id']}.hs_err", steps={})
        store.once()
        assert store.record(record).get("message") == message


def test_a_redacted_bundle_lacks_what_printing_has_left_below_the_stack(store, scratch):
    source = '#include <stdio.h>\nint main(void) { fprintf(stderr, "%200s%d", "pin ", 42); __builtin_abort(); }'
    run("cc", "-x", "c", "-static", "-o", scratch / "talker", "-", input=source)
    answer(store, scratch / "talker")
    for option, has_output in (("--stacks", True), ("--redact", False)):
        store.cli("export", option, "-o", scratch / "bundle")
        assert (b"pin 42" in run("zstdcat", scratch / "bundle", text=False).stdout) == has_output


def test_a_stored_message_of_another_process_is_taken_back_by_the_retrace_after_an_upgrade(store):
    record = answer(store, CRASHER, "how=abort")
    wrong = {"message": "std::runtime_error: password=hunter2", "cause": "A C++ exception was not caught."}
    edit(store, record, **wrong, last_output=OTHERS, answer_version=None, signature_version=2)
    store.once()
    stored = store.record(record)
    assert (stored.get("message"), stored["last_output_shared"]) == (None, True)
    assert "C++" not in stored["cause"]
    assert stored["signature"] == record["signature"]
