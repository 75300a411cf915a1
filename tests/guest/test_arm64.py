"""Answers and early release on arm64, for programs that sign their return addresses. CI runs this on 16K pages."""

import os
import re
import signal

import pytest
from deaths import SOURCES, build_c, build_go, build_rust, frames_of
from guest import arm64_options, as_service, booted
from product import CACHE, run

pytestmark = pytest.mark.long


@pytest.fixture(scope="module", params=["arm64-16k", "arm64"])
def guest(request, shared):
    folder = shared / request.param
    folder.mkdir()
    build_c(folder / "deaths", "-g", "-gdwarf-4", *arm64_options(), compiler="clang")
    with booted(request.param, cpus=2) as guest:
        guest.install()
        guest.copy_in(folder, "/usr/local/bin")
        guest.run("corecatch register; grep -qw paca /proc/cpuinfo")
        assert guest.run("getconf PAGESIZE") == ("16384\n" if "16k" in request.param else "4096\n")
        yield guest


def answer(guest, command, keep="stacks"):
    guest.configure(f"Keep={keep}", "Compress=no")
    guest.run(f"rm -f /var/lib/corecatch/crashes/*; cd /tmp; {command} >/dev/null 2>/tmp/stderr || true")
    guest.wait("! pgrep -x corecatch-handl")
    guest.run("/usr/libexec/corecatchd --once")
    return guest.record()


@pytest.mark.parametrize(
    ("command", "cause", "frames"),
    [
        ("deaths assert", "An assertion failed", ["check_level", "main"]),
        ("crasher how=nullcall", "A call through a null pointer", ["call_through_null", "fail_now"]),
        ("deaths give-up", "0x4248", ["store_stray", "main"]),
        ("deaths raise-again", "0x4248", ["store_stray", "main"]),
        ("deaths kill-again", "0x4248", ["store_stray", "store_in_thread"]),
        ("crasher how=altstack", "0x1234", ["write_through_bad_pointer", "fail_now"]),
        ("deaths copy", "0x4240", ["copy_to_nowhere", "main"]),
        ("deaths double-free", "Heap corruption", ["free", "drop_twice"]),
        ("deaths guard", "A stack overflow", ["dig"]),
        ("deaths in-handler", "An assertion failed", ["check_level", "check_on_signal"]),
    ],
)
def test_c(guest, command, cause, frames):
    record = answer(guest, command)
    assert cause in record["cause"], record["trace"]
    assert record["frames"][: len(frames)] == frames, record["trace"]
    assert "ends early" not in record["trace"], record["trace"]
    assert not re.search(r" 0x(?!0000)\w{16} ", record["trace"]), record["trace"]
    assert record.get("original_signal") == (signal.SIGSEGV if re.search("give-up|altstack", command) else None)


@pytest.mark.parametrize("how", ["store", "here", "give-up"])
def test_a_program_without_unwind_tables(guest, scratch, how):
    options = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-O1", *arm64_options()]
    guest.copy_in(build_c(scratch / "bare", *options, compiler="clang").parent, "/usr/local/bin", "bare")
    record = answer(guest, f"bare {how}")
    assert record["frames"] == ["quit_here" if how == "here" else "store_stray", "main"], record["trace"]


def test_an_early_release_gives_the_kernels_core(guest):
    guest.configure("Compress=no")
    guest.route(both_ways=True)
    record = guest.crash(as_service("crasher heap=16M threads=4 robust shared"))
    guest.wait("test -e /tmp/kernel.done")
    guest.run(f"corecatch register; cmp /tmp/kernel {record['core']}")
    assert (record["architecture"], record["method"], record["released_early"]) == ("aarch64", "direct", True)


def test_cxx(guest, scratch):
    # clang 14 leaves out a mark at which an exception may land, so here addresses are only signed.
    options = ["-O2", "-Wl,--build-id", *arm64_options(), "-mbranch-protection=pac-ret"]
    run("clang++", *options, "-o", scratch / "throws", SOURCES / "throws.cc")
    guest.copy_in(scratch, "/usr/local/bin", "throws")
    for how, message, function in (
        ("door", "std::runtime_error: door 2 is locked", "open_door"),
        ("later", "std::logic_error: from another thread", "throw_later"),
    ):
        record = answer(guest, f"throws {how}")
        assert (record.get("message"), record["frames"][0]) == (message, function), record["trace"]


def test_go(guest, scratch):
    build_go(scratch / "panics", "-ldflags=-s -w", for_arm64=True)
    guest.copy_in(scratch, "/usr/local/bin", "panics")
    for how, function, message in (
        ("nil", "main.audit", "nil pointer dereference"),
        ("error", "main.settle", "day 2 is still open"),
        ("fatal", "main.unlockTwice", "sync: unlock of unlocked mutex"),
    ):
        record = answer(guest, f"GOTRACEBACK=crash sh -c 'exec panics {how} 2>&-'")
        assert function in record["frames"][:2], record["trace"]
        assert message in record.get("message", ""), record["trace"]
        assert how == "error" or "main.main" in record["frames"], record["trace"]


def test_rust(guest, scratch):
    linking = ["-C", "linker=clang", "-C", f"link-args={' '.join(arm64_options())}"]
    rustc = CACHE / "rust-arm64/bin/rustc"
    build_rust(scratch / "panics", "--target=aarch64-unknown-linux-gnu", *linking, compiler=os.fspath(rustc))
    guest.copy_in(scratch, "/usr/local/bin", "panics")
    record = answer(guest, "panics port")
    assert record["frames"][0] == "panics::read_port", record["trace"]
    assert "the port is no number" in record["message"], record["trace"]


def test_python(guest):
    guest.copy_in(SOURCES, "/srv", "lookup.py")
    record = answer(guest, "python3 /srv/lookup.py", keep="full")
    assert record["location"].startswith("größe at "), record["trace"]
    assert "serve" in dict(frames_of(record)), record["trace"]


def test_the_jvm(guest, scratch):
    run("javac", "-source", "8", "-target", "8", "-d", scratch, SOURCES / "Pokes.java")
    guest.copy_in(scratch, "/srv", "Pokes.class")
    record = answer(guest, "java -Xint -Xmx16m -XX:+UseSerialGC -cp /srv Pokes first")
    assert (record["location"], record["original_signal"], record["fault_address"]) == ("Pokes.first", 11, "0x10")


def test_node(guest):
    script = "const kept = []; for (;;) kept.push(new Array(9999).fill(0))"
    record = answer(guest, f"node --max-old-space-size=16 -e '{script}'")
    assert record["cause"] == "Node ran out of memory."
    assert "JavaScript heap out of memory" in record["message"]
